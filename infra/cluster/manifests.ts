import type { Config } from '../../events/config/config.ts';
import { installNamespace } from '../../events/names.ts';
import { installationLabel } from '../../functions/install/index.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import {
  bindingManifest,
  installedBindingName,
} from '../../functions/shared/storage/hold/policy.ts';
import { podManifests, type PodOptions } from './in-cluster.ts';
import { installationManifest } from './installation.ts';
import { policyManifests } from './policies.ts';
import { rbacManifests } from './rbac.ts';
import { webhookManifest, type WebhookEndpoint } from './webhook.ts';

/** Without a binding every held disk is destroyed. So it has these, and not the label by which `install` prunes. */
const neverPruned = {
  'helm.sh/resource-policy': 'keep',
  'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

export interface ManifestOptions {
  cluster: string;
  config: Config;
  /** Adds the webhook. */
  admission?: WebhookEndpoint;
  /** Adds a pod that runs the functions. */
  pod?: PodOptions;
}

/** All that a cluster needs, in the order in which it can be created. */
export function clusterManifests({ cluster, config, admission, pod }: ManifestOptions): Manifest[] {
  const owned = [
    ...policyManifests(config),
    installationManifest(cluster, config),
    ...rbacManifests(config),
    ...(admission ? [webhookManifest(admission)] : []),
    ...(pod ? podManifests(config, pod) : []),
  ];
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: installNamespace } },
    {
      ...bindingManifest(installedBindingName),
      metadata: { name: installedBindingName, annotations: neverPruned },
    },
    ...owned.map((manifest) => ({
      ...manifest,
      metadata: { ...manifest.metadata, labels: { [installationLabel]: config.name } },
    })),
  ];
}
