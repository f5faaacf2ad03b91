import { kinds } from '../../events/kinds.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { hasEnded, isTerminating, type Pod } from '../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import { edit } from '../../functions/shared/kubernetes/writes.ts';
import { imageIdOf, isLost } from './registry.ts';

/** Set one to `"true"` as a pod's annotation or label. It also works on a pod that already runs. */
export const podKnobs = {
  neverReady: 'sandbox.kubetender.io/never-ready',
  crashLoop: 'sandbox.kubetender.io/crash-loop',
  neverStop: 'sandbox.kubetender.io/never-stop',
  succeed: 'sandbox.kubetender.io/succeed',
};

type Status = NonNullable<Pod['status']>;
type ContainerStatus = NonNullable<Status['containerStatuses']>[number];
type Container = NonNullable<Pod['spec']>['containers'][number];
type Fate = 'running' | 'unready' | 'crashing' | 'pulling' | 'completed';

function has({ metadata }: Pod, knob: string): boolean {
  return (metadata.annotations?.[knob] ?? metadata.labels?.[knob]) === 'true';
}

function fateOf(pod: Pod): Fate {
  if (has(pod, podKnobs.succeed)) return 'completed';
  if (has(pod, podKnobs.crashLoop)) return 'crashing';
  return has(pod, podKnobs.neverReady) ? 'unready' : 'running';
}

/** Does for a pod what its node's kubelet would, without running anything. */
export function createKubelet(cluster: Cluster, registry: string): (pod: Pod) => Promise<void> {
  let addresses = 0;
  function nextAddress(): string {
    const host = ++addresses;
    return `10.${128 + (host >> 16)}.${(host >> 8) & 255}.${host & 255}`;
  }

  async function remove({ metadata }: Pod): Promise<void> {
    await cluster.request({
      method: 'DELETE',
      path: pathOf(kinds.Pod, metadata.namespace, metadata.name),
      body: { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } },
    });
  }

  return async (pod) => {
    const { spec, status = {} } = pod;
    if (!spec?.nodeName) return;
    if (isTerminating(pod)) {
      const waitsForKubelet = pod.metadata.deletionGracePeriodSeconds !== 0;
      if (waitsForKubelet && !has(pod, podKnobs.neverStop)) await remove(pod);
      return;
    }
    if (hasEnded(pod)) return;

    const fate = fateOf(pod);
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const startTime = status.startTime ?? now;
    const podIP = status.podIP ?? nextAddress();

    async function report(container: Container, itsFate: Fate): Promise<ContainerStatus> {
      const { name, image = '' } = container;
      const known = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
      const pulled = known.find((other) => other.name === name && other.image === image);
      if (!pulled?.imageID && (await isLost(registry, image)))
        return { name, image, imageID: '', ...stateOf('pulling', startTime) };
      const imageID = pulled?.imageID || (await imageIdOf(registry, image));
      return { ...pulled, name, image, imageID, ...stateOf(itsFate, startTime) };
    }

    const containerStatuses = await Promise.all(spec.containers.map((one) => report(one, fate)));
    const initContainerStatuses =
      spec.initContainers &&
      (await Promise.all(
        spec.initContainers.map((one) =>
          report(one, one.restartPolicy === 'Always' ? fate : 'completed'),
        ),
      ));
    const isPulling = [...containerStatuses, ...(initContainerStatuses ?? [])].some(
      ({ state }) => state?.waiting?.reason === 'ImagePullBackOff',
    );
    const write = edit(pod, (draft) => {
      draft.status = {
        ...status,
        phase: isPulling ? 'Pending' : fate === 'completed' ? 'Succeeded' : 'Running',
        startTime,
        podIP,
        podIPs: [{ ip: podIP }],
        conditions: conditionsOf(status, fate === 'running' && !isPulling, now),
        containerStatuses,
        initContainerStatuses,
      };
    });
    if (write) await cluster.write(write, { subresource: 'status', fieldManager: 'kubelet' });
  };
}

function stateOf(
  fate: Fate,
  startedAt: string,
): Omit<ContainerStatus, 'name' | 'image' | 'imageID'> {
  const stopped = { ready: false, started: false, restartCount: 0 };
  if (fate === 'pulling') return { ...stopped, state: { waiting: { reason: 'ImagePullBackOff' } } };
  if (fate === 'crashing') {
    return { ...stopped, restartCount: 5, state: { waiting: { reason: 'CrashLoopBackOff' } } };
  }
  if (fate === 'completed') {
    const terminated = { exitCode: 0, reason: 'Completed', startedAt, finishedAt: startedAt };
    return { ...stopped, state: { terminated } };
  }
  return {
    ...stopped,
    ready: fate === 'running',
    started: true,
    state: { running: { startedAt } },
  };
}

function conditionsOf(
  { conditions = [] }: Status,
  ready: boolean,
  now: string,
): Status['conditions'] {
  const next = [...conditions];
  for (const [type, holds] of Object.entries({
    Initialized: true,
    ContainersReady: ready,
    Ready: ready,
  })) {
    const status = holds ? 'True' : 'False';
    const index = next.findIndex((condition) => condition.type === type);
    if (next[index]?.status === status) continue;
    next[index < 0 ? next.length : index] = { type, status, lastTransitionTime: now };
  }
  return next;
}
