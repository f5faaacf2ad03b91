import pMap from 'p-map';
import { isCopied, stampedBySpec, stampOf } from '../shared/copies/entry.ts';
import { discoverKinds, kindIdOf, listKind, type ServedKind } from '../shared/kubernetes/served.ts';
import type { Header } from '../shared/copies/store.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { ApiError } from '../shared/kubernetes/errors.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';

// Whether any copy is out of date, from one list for each kind, however many namespaces there are.

export interface Survey {
  /** By namespace: the stamps of its objects, added up. */
  stamps: Map<string, bigint>;
  unread: string[];
}

export async function surveyCluster(cluster: Cluster): Promise<Survey> {
  const served = await discoverKinds(cluster);
  const survey: Survey = { stamps: new Map(), unread: [...served.unread] };

  function pick(object: KubeObject): undefined {
    const { namespace = '' } = object.metadata;
    if (isCopied(object))
      survey.stamps.set(namespace, (survey.stamps.get(namespace) ?? 0n) ^ stampOf(object));
  }

  async function list(kind: ServedKind): Promise<void> {
    try {
      const isWhole = stampedBySpec.has(kindIdOf(kind));
      await listKind(cluster, kind, { metadataOnly: !isWhole, largePages: isWhole, pick });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      survey.unread.push(kindIdOf(kind));
    }
  }

  await pMap(served.copied, list, { concurrency: 4 });
  return survey;
}

export function isUpToDate(header: Header, namespace: KubeObject, survey: Survey): boolean {
  const fingerprint = stampOf(namespace) ^ (survey.stamps.get(namespace.metadata.name) ?? 0n);
  return (
    header.fingerprint === fingerprint.toString(16) &&
    header.unread.every((kind) => survey.unread.includes(kind))
  );
}
