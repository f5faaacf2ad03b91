import type { ImageField } from '../../../events/config/image-fields.ts';
import { groupOf } from '../../../events/kinds.ts';

/** By API group and kind. A path after `?` is only reported: nothing shows that it takes a digest. */
const known: Record<string, Record<string, string[]>> = {
  'monitoring.coreos.com': {
    Prometheus: ['spec.image', 'spec.thanos.image'],
    PrometheusAgent: ['spec.image'],
    Alertmanager: ['spec.image'],
    ThanosRuler: ['spec.image'],
  },
  'postgresql.cnpg.io': {
    Cluster: ['spec.imageName'],
    ImageCatalog: ['spec.images.*.image'],
    ClusterImageCatalog: ['spec.images.*.image'],
  },
  'kafka.strimzi.io': {
    Kafka: ['?spec.kafka.image', '?spec.zookeeper.image'],
    KafkaConnect: ['?spec.image'],
  },
  'elasticsearch.k8s.elastic.co': { Elasticsearch: ['?spec.image'] },
  'kibana.k8s.elastic.co': { Kibana: ['?spec.image'] },
  'rabbitmq.com': { RabbitmqCluster: ['?spec.image'] },
  'opentelemetry.io': { OpenTelemetryCollector: ['?spec.image'] },
  'acid.zalan.do': { postgresql: ['?spec.dockerImage'] },
  'k8s.mariadb.com': { MariaDB: ['?spec.image'] },
  'dragonflydb.io': { Dragonfly: ['?spec.image'] },
  'ceph.rook.io': { CephCluster: ['?spec.cephVersion.image'] },
  'core.humio.com': { HumioCluster: ['?spec.image'] },
};

const builtIn = Object.entries(known).flatMap(([group, kinds]) =>
  Object.entries(kinds).flatMap(([kind, paths]) =>
    paths.map((path) => ({
      group,
      kind,
      path: path.replace('?', ''),
      takesDigest: !path.startsWith('?'),
    })),
  ),
);

/** The fields of a custom resource that hold images. The configuration's rows replace ours. */
export function operatorFields(group: string, kind: string, more: ImageField[] = []): ImageField[] {
  const rows = [...builtIn, ...more].filter((row) => row.group === group && row.kind === kind);
  return [...new Map(rows.map((row) => [row.path, row])).values()];
}

/** The fields that set the image of an owner's pods, for a message. Undefined if none is known. */
export function whereToPin(
  { apiVersion, kind }: { apiVersion: string; kind: string },
  more?: ImageField[],
): string | undefined {
  const group = groupOf(apiVersion);
  if (group === 'argoproj.io' && kind === 'Rollout') return 'spec.template';
  const paths = operatorFields(group, kind, more).map(({ path }) => path);
  return paths.length > 0 ? paths.join(' or ') : undefined;
}
