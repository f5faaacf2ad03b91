import * as z from 'zod';
import { installedConfig, readLayerFile, variable } from '../shared/aws/environment.ts';
import { listedAs } from '../shared/aws/membership.ts';
import { admissionPlaceholder, discoveredPlaceholder } from '../shared/aws/names.ts';
import { admissionToken } from '../shared/aws/tokens.ts';
import { manifestsSchema, type Manifests } from './apply.ts';

const settingsSchema = z.object({
  stackId: z.string(),
  roleArn: z.string(),
  /** By Kubernetes user. */
  roleArns: z.record(z.string(), z.string()),
  forwarderArn: z.string().optional(),
  admissionEndpoint: z.string().optional(),
  isInVpc: z.boolean(),
});

/** What is known only once the stack is deployed. */
export type Settings = z.infer<typeof settingsSchema>;

export function settings(): Settings {
  return settingsSchema.parse(JSON.parse(variable('KUBETENDER_ENROLMENT')));
}

export function filterPattern(): string {
  return z.string().parse(readLayerFile('audit-pattern.json'));
}

export async function manifestsFor(
  cluster: string,
  readSecret: (name: string) => Promise<string>,
): Promise<Manifests> {
  const config = installedConfig();
  const file = listedAs(config, cluster) ? cluster : discoveredPlaceholder;
  let text = JSON.stringify(readLayerFile(`manifests/${file}.json`));
  text = text.replaceAll(discoveredPlaceholder, cluster);
  const { admissionEndpoint } = settings();
  if (admissionEndpoint) {
    const token = encodeURIComponent(await admissionToken(config, cluster, readSecret));
    text = text.replaceAll(admissionPlaceholder, `${admissionEndpoint}/admit/${cluster}/${token}`);
  }
  return manifestsSchema.parse(JSON.parse(text));
}
