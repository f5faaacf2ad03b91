import { installNamespace } from '../../../events/names.ts';
import { annotateCommand } from '../../../functions/shared/chores/findings.ts';
import { namespaceRef } from '../../../functions/shared/kubernetes/objects.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { isClusterPaused } from '../../../functions/shared/storage/pause.ts';
import { release, type Installation } from '../../cluster/installation.ts';
import { shellCommand } from '../terminal.ts';
import { failed, ok, type Check } from './check.ts';
import type { InstalledPod } from './pod-check.ts';

/** How to put back what is missing, in the way that it was installed. */
export function reinstallAdvice({ name }: Target, pod?: InstalledPod): string {
  const helmRelease = pod?.object.metadata.annotations?.['meta.helm.sh/release-name'];
  if (helmRelease)
    return `helm upgrade ${shellCommand([helmRelease])} CHART -n ${installNamespace} --reuse-values --force-conflicts`;
  const mode = pod ? ' --in-cluster [the flags that you gave before]' : '';
  return `kubetender manifests${mode} --config FILE --cluster ${shellCommand([name])} | kubectl apply -f -`;
}

export function installationCheck(target: Target, installation?: Installation): Check {
  return {
    name: 'installation',
    needs: 'Use a context that may read the namespace kubetender.',
    async run() {
      if (!installation) {
        return failed(
          'The cluster has no published configuration.',
          `Install the Helm chart, run npx cdk deploy, or: ${reinstallAdvice(target)}`,
        );
      }
      if (installation.release !== release) {
        return failed(
          `Release ${installation.release} is installed, and this command is ${release}.`,
          'Deploy this release, or run the doctor of the installed one.',
        );
      }
      if (await isClusterPaused(target.cluster)) {
        const resume = annotateCommand(namespaceRef(installNamespace), 'paused');
        return failed('The whole cluster is paused.', shellCommand(resume));
      }
      const { name, chores, dryRun } = target.config;
      return ok(`${name} ${release} runs ${chores.join(', ')}${dryRun ? ' as a dry run' : ''}.`);
    },
  };
}
