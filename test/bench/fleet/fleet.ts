import { parseConfig } from '../../../events/config/config.ts';
import { choreNames } from '../../../events/routing.ts';
import { clusterManifests } from '../../../infra/cluster/manifests.ts';
import { nodesOf } from '../../../infra/sandbox/nodes.ts';
import { defaultStorageClass } from '../../../infra/sandbox/provisioner.ts';
import { range } from '../measure.ts';
import { readModel, writeCopies } from './copies.ts';
import { buildModel } from './model.ts';
import { startPlane } from './plane.ts';

/** A cluster with every chore installed and one namespace at rest, which can be multiplied. */
export async function startFleet() {
  const plane = await startPlane();
  const config = parseConfig({
    chores: choreNames,
    clusters: [{ name: 'bench', external: true }],
    registries: { insecure: [plane.registry] },
  });
  const basics = [defaultStorageClass, ...nodesOf(3)];
  for (const object of [...basics, ...clusterManifests({ cluster: 'bench', config })])
    await plane.admin.write({ verb: 'create', object });
  const { lines: auditLines } = await plane.audited(() => buildModel(plane, config));
  await plane.stopControllers();
  const model = await readModel(plane.etcd);
  let size = 1;

  return {
    ...plane,
    config,
    /** What the API server logged while the model was made. */
    auditLines,
    async growTo(namespaces) {
      const missing = range(namespaces).slice(size);
      await plane.withoutApiServer(() => writeCopies(plane.etcd, model, missing));
      size = namespaces;
    },
  };
}
