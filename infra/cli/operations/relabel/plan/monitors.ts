import * as z from 'zod';
import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import { ignoreForbidden } from '../../../../../functions/shared/kubernetes/errors.ts';
import {
  describe,
  refOf,
  type KubeObject,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../../functions/shared/kubernetes/reader.ts';
import { matchesSelector } from '../../../../../functions/shared/kubernetes/selectors.ts';
import {
  dependentSites,
  labelSelectorSchema,
  templateIn,
  type Plan,
} from '../../../../../functions/relabel/index.ts';
import type { Goal } from './request.ts';

const monitorSchema = z.object({
  spec: z.object({
    selector: labelSelectorSchema,
    namespaceSelector: z
      .object({ any: z.boolean().optional(), matchNames: z.array(z.string()).optional() })
      .optional(),
  }),
});

interface Target {
  metadata?: Pick<KubeObject['metadata'], 'labels'>;
}

function selects(monitor: KubeObject, namespace: string, { metadata }: Target): boolean {
  const spec = monitorSchema.safeParse(monitor).data?.spec;
  const { any, matchNames = [] } = spec?.namespaceSelector ?? {};
  const reached = matchNames.length > 0 ? matchNames : [monitor.metadata.namespace];
  const reaches = any === true || reached.includes(namespace);
  return spec !== undefined && reaches && matchesSelector(spec.selector, metadata?.labels);
}

/** Prometheus Operator's monitors that would stop scraping the pods, which nothing else would show. */
export async function monitorFindings(
  reader: Reader,
  plan: Plan,
  selecting: KubeObject[],
  goal: Goal,
): Promise<Finding[]> {
  if (goal.type === 'sizes') return [];
  const { before, after } = plan.workload;
  const { namespace = '' } = before.metadata;
  const [podMonitors, serviceMonitors] = await Promise.all(
    ['podmonitors', 'servicemonitors'].map((plural) =>
      reader.listCustom(`${plural}.monitoring.coreos.com`).catch(ignoreForbidden),
    ),
  );
  if (!podMonitors || !serviceMonitors) {
    const message = `You may not list PodMonitors and ServiceMonitors in all namespaces. Check yourself that none loses the pods of ${describe(before)}.`;
    return [{ reason: 'MonitorLosesTargets', object: refOf(before), message }];
  }

  // The objects that came with a manifest are to be applied after the relabel.
  const release = goal.type === 'manifest' ? goal.release : [];
  const released = (live: KubeObject): KubeObject =>
    release?.find(
      ({ kind, metadata }) =>
        kind === live.kind &&
        metadata.name === live.metadata.name &&
        ['', live.metadata.namespace].includes(metadata.namespace ?? ''),
    ) ?? live;
  const warn = (monitor: KubeObject, why: string): Finding => ({
    reason: 'MonitorLosesTargets',
    object: refOf(monitor),
    message: `${describe(monitor)} would stop scraping the pods of ${describe(before)}${why}.`,
  });
  const serves = (service: KubeObject, { metadata }: Target): boolean =>
    dependentSites(service).some(({ selector }) => matchesSelector(selector, metadata?.labels));
  const [oldPod, newPod] = [templateIn(before), templateIn(after)];

  const ofPods = podMonitors
    .filter((one) => selects(one, namespace, oldPod) && !selects(one, namespace, newPod))
    .map((one) => {
      const isMended = selects({ ...released(one), metadata: one.metadata }, namespace, newPod);
      const advice = isMended ? ', until the new manifests are applied' : '. Change its selector';
      return warn(one, advice);
    });
  const services = selecting.filter((one) => one.kind === 'Service' && serves(one, oldPod));
  const ofServices = services.flatMap((service) => {
    const isMoved = plan.dependents.some(({ object }) => object.uid === service.metadata.uid);
    return serviceMonitors
      .filter((one) => selects(one, namespace, service))
      .flatMap((one) => {
        if (!isMoved && !serves(service, newPod))
          return warn(one, `, because ${describe(service)} loses them`);
        if (selects({ ...released(one), metadata: one.metadata }, namespace, released(service)))
          return [];
        return warn(one, ` once ${describe(service)} has its new labels. Change its selector`);
      });
  });
  return [...ofPods, ...ofServices];
}
