// What must be known of a cluster once its tags are gone, and with them the right to describe it.
// It is kept in Parameter Store, whose standard parameters are free.
import {
  DeleteParameterCommand,
  GetParameterCommand,
  paginateGetParametersByPath,
  PutParameterCommand,
  SSMClient,
} from '@aws-sdk/client-ssm';
import * as z from 'zod';
import { tryJson } from '../../kubernetes/json.ts';
import { installedConfig } from '../environment.ts';
import { parameterPath } from '../names.ts';
import { ignoring, patientOptions } from './options.ts';

const client = new SSMClient(patientOptions);

const enrolmentSchema = z.object({
  version: z.literal(1),
  /** Set before the first change to the cluster, so that every change can be undone. */
  access: z.object({ server: z.string(), ca: z.string() }).optional(),
  /** The names of the roles that may have access entries, so that a dropped chore's can be deleted. */
  roles: z.array(z.string()).optional(),
  /** The configuration no longer says so once the cluster has been taken out of it. */
  isDryRun: z.literal(true).optional(),
  /** It is being taken out for a cause that ends no hold, and the run that finishes may not see that cause. */
  keepsHold: z.literal(true).optional(),
  /** When the cluster was last made whole. Absent until it has been. */
  enrolledAt: z.iso.datetime().optional(),
  /** A hash of the finding that was last announced. */
  announced: z.string().optional(),
});

export type Enrolment = z.infer<typeof enrolmentSchema>;

export type Folder = 'clusters' | 'locks';

const pathOf = (folder: Folder): string => `${parameterPath(installedConfig().name)}/${folder}`;

/** Each cluster's text in a folder. */
export async function readFolder(folder: Folder): Promise<Map<string, string>> {
  const Path = pathOf(folder);
  const found = new Map<string, string>();
  for await (const { Parameters = [] } of paginateGetParametersByPath({ client }, { Path })) {
    for (const { Name = '', Value = '' } of Parameters)
      found.set(Name.slice(Path.length + 1), Value);
  }
  return found;
}

export async function readParameter(folder: Folder, cluster: string): Promise<string | undefined> {
  const command = new GetParameterCommand({ Name: `${pathOf(folder)}/${cluster}` });
  return (await client.send(command).catch(ignoring('ParameterNotFound')))?.Parameter?.Value;
}

/** Without `Overwrite` it creates atomically, and returns false if the parameter exists. */
export async function writeParameter(
  folder: Folder,
  cluster: string,
  Value: string,
  Overwrite: boolean,
): Promise<boolean> {
  const Name = `${pathOf(folder)}/${cluster}`;
  const command = new PutParameterCommand({ Name, Value, Type: 'String', Overwrite });
  return (await client.send(command).catch(ignoring('ParameterAlreadyExists'))) !== undefined;
}

export async function deleteParameter(folder: Folder, cluster: string): Promise<void> {
  const command = new DeleteParameterCommand({ Name: `${pathOf(folder)}/${cluster}` });
  await client.send(command).catch(ignoring('ParameterNotFound'));
}

/** Undefined if it is damaged, or a later release wrote it. */
export function parseEnrolment(text: string): Enrolment | undefined {
  return enrolmentSchema.safeParse(tryJson(text)).data;
}

/** The clusters that have been made whole, each with the time. */
export async function enrolledClusters(): Promise<Map<string, Date>> {
  return new Map(
    [...(await readFolder('clusters'))].flatMap(([name, text]) => {
      const enrolledAt = parseEnrolment(text)?.enrolledAt;
      return enrolledAt ? [[name, new Date(enrolledAt)] as const] : [];
    }),
  );
}
