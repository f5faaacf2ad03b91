import type { FindingRaised } from '../../../events/bus.ts';
import { isSystemNamespace, settingPrefix } from '../../../events/names.ts';
import {
  describe,
  kubectlTarget,
  namespaceOf,
} from '../../../functions/shared/kubernetes/objects.ts';
import { aimOf, type ClusterFlags } from '../options.ts';

/** These are mended by a change that only a person can choose. */
const needsEditing = ['InvalidImage', 'InvalidSetting', 'PinnedDigestMissing', 'RolloutBlocked'];

/** Aims a command at the cluster that was scanned. One that no chore would obey there is dropped. */
export function aimed(
  fix: string[] | undefined,
  namespace: string,
  flags: ClusterFlags,
): string[] | undefined {
  const isInVain =
    isSystemNamespace(namespace) &&
    !fix?.some((word) =>
      /^(?:restore|protect|sweep)$|\/(?:keep|protect-claims|undo-window)\b/.test(word),
    ) &&
    fix?.some((word) => word === 'kubetender' || word.startsWith(settingPrefix));
  return isInVain ? undefined : fix?.toSpliced(2, 0, ...aimOf(flags));
}

/** Gives each finding about a live object the command that mends it, if there is one. */
export function withFixes(findings: FindingRaised[], flags: ClusterFlags): FindingRaised[] {
  const pinning = new Map(
    findings
      .filter(({ reason }) => reason === 'UnpinnedImage')
      .map(({ object, fix }) => [describe(object), fix]),
  );
  return findings.map((finding) => {
    const { reason, object } = finding;
    const own =
      finding.fix ?? (reason === 'DigestSkew' ? pinning.get(describe(object)) : undefined);
    const edit = needsEditing.includes(reason)
      ? ['kubectl', 'edit', ...kubectlTarget(object)]
      : undefined;
    return { ...finding, fix: aimed(own, namespaceOf(object), flags) ?? aimed(edit, '', flags) };
  });
}
