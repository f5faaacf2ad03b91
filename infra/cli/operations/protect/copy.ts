import { minute } from '../../../../events/duration.ts';
import { asksForCopy, copying } from '../../../../functions/protect-objects/index.ts';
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
  const { findings } = await runUntilDone(copying, namespaceRef(name), options, {
    timeout: minute,
  });
  const uid = (await cluster.get('Namespace', '', name))?.metadata.uid ?? '';
  const header = shelfOf(await listParts(cluster, name)).byUid.get(uid)?.current?.header;
  return { findings, header: header?.fingerprint === undefined ? undefined : header };
}

/** Before a teardown, of which nothing that is running may hear. Returns what is wrong with the copy. */
export async function copyBeforeDelete(
  options: SessionOptions,
  namespace: KubeObject,
): Promise<string[]> {
  if (options.config.dryRun) return [];
  const { name } = namespace.metadata;
  const { header, findings = [] } =
    (await copyNamespace(options, name).catch(ignoreForbidden)) ?? {};
  const messages = findings.map(({ message }) => message);
  if (header ?? !asksForCopy(namespace, options)) return messages;
  return [
    ...messages,
    `The copy of ${name} could not be brought up to date, and there may be none.`,
  ];
}
