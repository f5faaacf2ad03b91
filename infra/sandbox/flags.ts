import { join } from 'node:path';
import { builtInUsers, type Credentials } from './credentials.ts';

export interface Ports {
  etcd: number;
  etcdPeer: number;
  apiServer: number;
  registry: number;
}

/** Those that need a kubelet or a cloud, and those that only cost time here. */
const unusedControllers = [
  'node-lifecycle-controller',
  'persistentvolume-attach-detach-controller',
  'persistentvolume-expander-controller',
  'certificatesigningrequest-approving-controller',
  'certificatesigningrequest-cleaner-controller',
  'certificatesigningrequest-signing-controller',
  'endpointslice-mirroring-controller',
  'horizontal-pod-autoscaler-controller',
  'legacy-serviceaccount-token-cleaner-controller',
  'root-ca-certificate-publisher-controller',
  'ttl-controller',
  'validatingadmissionpolicy-status-controller',
];

export function etcdFlags(directory: string, ports: Ports): string[] {
  const client = `http://127.0.0.1:${ports.etcd}`;
  const peer = `http://127.0.0.1:${ports.etcdPeer}`;
  return [
    `--data-dir=${join(directory, 'etcd')}`,
    `--listen-client-urls=${client}`,
    `--advertise-client-urls=${client}`,
    `--listen-peer-urls=${peer}`,
    `--initial-advertise-peer-urls=${peer}`,
    `--initial-cluster=default=${peer}`,
    // A lone member still waits out an election before it leads.
    '--heartbeat-interval=50',
    '--election-timeout=250',
    '--unsafe-no-fsync',
  ];
}

export function apiServerFlags(ports: Ports, { files }: Credentials): string[] {
  return [
    `--etcd-servers=http://127.0.0.1:${ports.etcd}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    `--secure-port=${ports.apiServer}`,
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/16',
    `--tls-cert-file=${files.certificate}`,
    `--tls-private-key-file=${files.key}`,
    `--token-auth-file=${files.tokens}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${files.serviceAccountKey}`,
    `--service-account-signing-key-file=${files.serviceAccountKey}`,
    '--authorization-mode=RBAC',
    '--allow-privileged',
    // RBAC at its strictest: changing an object's owners takes the right to delete it.
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    // Only a kubelet's heartbeat would take the not-ready taint off a new node.
    '--disable-admission-plugins=TaintNodesByCondition',
    '--profiling=false',
  ];
}

function controllerFlags(kubeconfig: string): string[] {
  return [
    `--kubeconfig=${kubeconfig}`,
    '--secure-port=0',
    '--leader-elect=false',
    '--kube-api-qps=1000',
    '--kube-api-burst=2000',
  ];
}

export function controllerManagerFlags(directory: string, credentials: Credentials): string[] {
  return [
    ...controllerFlags(credentials.kubeconfigFor(builtInUsers.controllerManager)),
    // Each controller then has its own name in the audit log, as on a managed cluster.
    '--use-service-account-credentials',
    `--service-account-private-key-file=${credentials.files.serviceAccountKey}`,
    `--controllers=*,${unusedControllers.map((name) => `-${name}`).join(',')}`,
    // By default it creates this folder under /usr/libexec.
    `--flex-volume-plugin-dir=${join(directory, 'volume-plugins')}`,
  ];
}

export function schedulerFlags(credentials: Credentials): string[] {
  return [
    ...controllerFlags(credentials.kubeconfigFor(builtInUsers.scheduler)),
    // It can miss that a pod's PVC has been bound, and would try again only after five minutes.
    '--pod-max-in-unschedulable-pods-duration=10s',
  ];
}
