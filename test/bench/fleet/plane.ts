import { setMaxListeners } from 'node:events';
import { createReadStream, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { userOf } from '../../../events/names.ts';
import { choreNames } from '../../../events/routing.ts';
import { createCluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { tokenConnection } from '../../../functions/shared/kubernetes/token-connection.ts';
import { startApiServer, startControlPlane } from '../../../infra/sandbox/control-plane.ts';
import { builtInUsers, createCredentials } from '../../../infra/sandbox/credentials.ts';
import { createTemporaryDirectory } from '../../../infra/sandbox/directory.ts';
import { freePort } from '../../../infra/sandbox/ports.ts';
import { createPrograms, sandboxTools } from '../../../infra/sandbox/programs.ts';
import { runStandIn } from '../../../infra/sandbox/stand-in.ts';
import { findTools } from '../../../infra/sandbox/tools/find-tools.ts';

/** As on EKS, reads are logged too. That is also how requests are counted. */
const policy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', resources: [{ group: '', resources: ['events'] }] },
    {
      level: 'Metadata',
      resources: [{ group: '', resources: ['secrets', 'configmaps', 'serviceaccounts/token'] }],
    },
    { level: 'Request', verbs: ['get', 'list', 'watch'] },
    { level: 'RequestResponse' },
  ],
};

/** The sandbox's programs, put together so that they can be stopped one by one. */
export async function startPlane() {
  const tools = await findTools(sandboxTools);
  const { path: directory, remove } = createTemporaryDirectory();
  const programs = createPrograms(tools, directory, new AbortController().signal);
  const ports = {};
  for (const name of ['etcd', 'etcdPeer', 'apiServer', 'registry']) ports[name] = await freePort();
  const users = [...choreNames, 'sweep'].map(userOf);
  const credentials = createCredentials(directory, `https://127.0.0.1:${ports.apiServer}`, users);
  const clusterAs = (user) => createCluster(tokenConnection(credentials.accessFor(user)));
  const admin = clusterAs(builtInUsers.admin);
  const registry = `127.0.0.1:${ports.registry}`;

  const log = join(directory, 'audit.log');
  writeFileSync(join(directory, 'policy.json'), JSON.stringify(policy));
  const flags = [
    `--audit-policy-file=${join(directory, 'policy.json')}`,
    `--audit-log-path=${log}`,
    '--audit-log-maxsize=10000',
  ];
  const parts = { directory, ports, credentials, flags, programs, admin };
  await startControlPlane(parts);
  const standIn = new AbortController();
  const { signal } = standIn;
  setMaxListeners(0, signal);
  const cluster = clusterAs(builtInUsers.standIn).with({ signal });
  void runStandIn({ cluster, signal, onError: () => undefined }, registry);

  return {
    tools,
    directory,
    admin,
    registry,
    etcd: `http://127.0.0.1:${ports.etcd}`,
    kubeconfig: credentials.kubeconfigFor(builtInUsers.admin),
    accessFor: credentials.accessFor,
    connectionFor: (user) =>
      tokenConnection(credentials.accessFor(user === 'admin' ? builtInUsers.admin : user)),

    /** The lines that the audit log gains while `work` runs. */
    async audited(work) {
      const start = statSync(log).size;
      const result = await work();
      // A request is logged just after it is answered.
      await new Promise((resolve) => setTimeout(resolve, 200));
      const lines = (await text(createReadStream(log, { start }))).split('\n').slice(0, -1);
      return { result, lines };
    },

    async stopControllers() {
      standIn.abort();
      await programs.stop('kube-controller-manager');
      await programs.stop('kube-scheduler');
    },

    async withoutApiServer(work) {
      await programs.stop('kube-apiserver');
      await work();
      await startApiServer(parts);
      // A list with a selector is refused until the server's cache of that kind is full.
      for (const resource of ['persistentvolumeclaims', 'persistentvolumes', 'pods']) {
        const path = `/api/v1/${resource}?resourceVersion=0&labelSelector=none`;
        await programs.waitFor('The cache', () => admin.request({ method: 'GET', path }));
      }
    },

    async stop() {
      standIn.abort();
      await programs.stopAll();
      await remove();
    },
  };
}
