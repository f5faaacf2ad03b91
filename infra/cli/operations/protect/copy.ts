import { minute } from '../../../../events/duration.ts';
import { asksForCopy, protectObjects } from '../../../../functions/protect-objects/index.ts';
import { listParts, shelfOf, type Header } from '../../../../functions/shared/copies/store.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { namespaceRef, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import type { Report } from '../../report.ts';
import { runUntilDone } from '../until-done.ts';

/** Brings a namespace's copy up to date, if it asks for one. `header` is that of the copy that is then stored. */
export async function copyNamespace(
  options: SessionOptions,
  name: string,
): Promise<Pick<Report, 'findings'> & { header?: Header }> {
  const { cluster } = options;
  const { findings } = await runUntilDone(protectObjects, namespaceRef(name), options, {
    timeout: minute,
  });
  const uid = (await cluster.get('Namespace', '', name))?.metadata.uid ?? '';
  const header = shelfOf(await listParts(cluster, name)).byUid.get(uid)?.current?.header;
  return { findings, header: header?.fingerprint === undefined ? undefined : header };
}

/** Before a namespace is deleted: nothing may be running that would hear of it. Returns what its copy may lack. */
export async function copyBeforeDelete(
  options: SessionOptions,
  namespace: KubeObject,
): Promise<string[]> {
  if (options.config.dryRun || !asksForCopy(namespace, options)) return [];
  const { name } = namespace.metadata;
  const copied = await copyNamespace(options, name).catch(ignoreForbidden);
  if (!copied)
    return [`You may not bring the copy of ${name} up to date. It may lack later changes.`];
  return copied.findings.map(({ message }) => message);
}
