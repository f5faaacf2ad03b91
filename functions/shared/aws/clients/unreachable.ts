// Which clusters do not answer. `sweep` finds that out, and `dispatch` keeps their events from the chores.
import { GetParameterCommand, PutParameterCommand, SSMClient } from '@aws-sdk/client-ssm';
import * as z from 'zod';
import { minute } from '../../../../events/duration.ts';
import { tryJson } from '../../kubernetes/json.ts';
import { installedConfig } from '../environment.ts';
import { unreachableParameter } from '../names.ts';
import { clientOptions, ignoring } from './options.ts';

const client = new SSMClient(clientOptions);

const listSchema = z.object({
  version: z.literal(1),
  until: z.number(),
  clusters: z.array(z.string()),
});

/** A list that nobody renews must not cost its clusters their events for ever. */
const lifetime = 15 * minute;

/** A standard parameter holds 4 KB. The clusters that do not fit go on getting their events. */
const charactersOfNames = 3900;

export async function readUnreachable(): Promise<Set<string>> {
  const command = new GetParameterCommand({ Name: unreachableParameter(installedConfig().name) });
  const found = await client.send(command).catch(ignoring('ParameterNotFound'));
  const list = listSchema.safeParse(tryJson(found?.Parameter?.Value ?? '')).data;
  return new Set(list && Date.now() < list.until ? list.clusters : []);
}

export async function writeUnreachable(names: string[]): Promise<void> {
  let size = 0;
  const clusters = names.toSorted().filter((name) => (size += name.length + 3) < charactersOfNames);
  const Value = JSON.stringify({ version: 1, until: Date.now() + lifetime, clusters });
  const Name = unreachableParameter(installedConfig().name);
  await client.send(new PutParameterCommand({ Name, Value, Type: 'String', Overwrite: true }));
}
