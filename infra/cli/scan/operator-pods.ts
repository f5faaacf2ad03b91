import pMap from 'p-map';
import type { Config } from '../../../events/config/config.ts';
import { groupOf } from '../../../events/kinds.ts';
import { askAbout } from '../../../functions/shared/pins/answers.ts';
import { imageFields } from '../../../functions/shared/pins/fields.ts';
import { skew, unpinned } from '../../../functions/shared/pins/findings.ts';
import { whereToPin } from '../../../functions/shared/pins/operators.ts';
import { pullSecretsOf } from '../../../functions/shared/pins/pull-secrets.ts';
import { runningDigests } from '../../../functions/shared/pins/running.ts';
import { groupsOf, isOpen, targetsOf } from '../../../functions/shared/pins/targets.ts';
import type { Finding } from '../../../functions/shared/chores/chore.ts';
import type { Resolver } from '../../../functions/shared/images/resolver.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import { controllerOf, is, isActive } from '../../../functions/shared/kubernetes/objects.ts';
import type { KubeObject, Pod } from '../../../functions/shared/kubernetes/objects.ts';
import type { Inventory } from './inventory.ts';

interface Sources {
  config: Config;
  inventory: Inventory;
  images?: Resolver;
}

async function findingsAbout(owner: KubeObject, pods: Pod[], sources: Sources): Promise<Finding[]> {
  const { config, inventory, images } = sources;
  const { kind, apiVersion, metadata } = owner;
  const fields = pods.flatMap(({ spec }) => imageFields(spec, { env: [], args: [] }));
  const open = targetsOf(owner, fields, {}).targets.filter(isOpen);
  const pullSecrets =
    pods[0]?.spec && pullSecretsOf(inventory.reader, metadata.namespace ?? '', pods[0].spec);
  const skews = await pMap(groupsOf(open), async (group) => {
    const question = { group, follows: false, running: runningDigests(group, pods) };
    const isInDoubt = question.running.length > 1;
    const answers =
      images && isInDoubt ? await askAbout(question, images, { pullSecrets }) : undefined;
    return skew(owner, { ...question, answers });
  });
  const where = whereToPin(owner, config.imageFields);
  const rest = `. Its operator makes the pods, so kubetender never patches them: pin it in ${where ?? `the ${kind}`}.`;
  const fix = [
    'kubectl',
    'edit',
    `${kind}.${groupOf(apiVersion)}/${metadata.name}`,
    '-n',
    metadata.namespace ?? '',
  ];
  return [...unpinned(owner, open, rest), ...skews.flat()].map((finding) => ({
    ...finding,
    fix,
    details: { ...finding.details, ...(where && { field: where }) },
  }));
}

/** Unpinned images and skew in the pods that a custom resource owns, itself or through a Job. */
export async function operatorPodFindings(sources: Sources, namespace: string): Promise<Finding[]> {
  const [pods, jobs] = await Promise.all(
    (['Pod', 'Job'] as const).map((kind) => sources.inventory.subjects({ kind }, namespace)),
  );
  const jobsByUid = new Map(jobs?.map((job) => [job.metadata.uid, job]));
  const owned = (pods ?? []).flatMap((pod) => {
    const job = jobsByUid.get(controllerOf(pod)?.uid ?? '-');
    const reference = controllerOf(job ?? pod);
    if (!reference || !is('Pod', pod) || !isActive(pod)) return [];
    const { apiVersion, kind, name, uid } = reference;
    // The group of a custom resource always has a dot.
    if (!groupOf(apiVersion).includes('.')) return [];
    return {
      pod,
      owner: { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion: '' } },
    };
  });
  const groups = [...groupBy(owned, ({ owner }) => JSON.stringify(owner)).values()];
  const findings = await pMap(
    groups,
    (group) =>
      group[0]
        ? findingsAbout(
            group[0].owner,
            group.map(({ pod }) => pod),
            sources,
          )
        : [],
    { concurrency: 16 },
  );
  return findings.flat();
}
