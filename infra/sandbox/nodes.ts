import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';

const zones = ['zone-a', 'zone-b', 'zone-c'];
const room = { cpu: '1000', memory: '4Ti', 'ephemeral-storage': '16Ti', pods: '10000' };

/** Ready nodes `node-1`, `node-2`, …, spread over three zones. */
export function nodesOf(count: number): Manifest[] {
  return Array.from({ length: count }, (_, index) => {
    const name = `node-${index + 1}`;
    const labels = {
      'kubernetes.io/hostname': name,
      'kubernetes.io/os': 'linux',
      'kubernetes.io/arch': 'amd64',
      'topology.kubernetes.io/zone': zones[index % zones.length] ?? '',
    };
    const ready = { type: 'Ready', status: 'True', reason: 'KubeletReady' };
    return {
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name, labels },
      status: { capacity: room, allocatable: room, conditions: [ready] },
    };
  });
}
