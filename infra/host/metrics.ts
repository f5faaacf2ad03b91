import { second } from '../../events/duration.ts';
import type { HttpResponse } from '../../events/invocations.ts';
import type { Metric, Platform } from '../../functions/shared/runtime/platform.ts';

const families = {
  ready: '1 while /readyz answers 200',
  changes_total: 'Changes that woke a chore, by kind',
  actions_total: 'Writes of the chores, by chore and reason',
  findings_total: 'Findings announced, by chore, reason and severity',
  last_finding_timestamp_seconds: 'When a finding was last announced, by reason',
  errors_total: 'Errors logged. The work is tried again.',
  watch_failures_total: 'Times that a watch broke or could not be opened, by kind',
  notification_failures_total: 'Messages that a receiver did not take, by receiver',
  last_contact_timestamp_seconds: 'When the API server last answered',
  last_sweep_timestamp_seconds: 'When a sweep last handed its work to the chores',
  queued_messages: 'Messages that are due and wait for a chore',
  failing_messages: 'Messages whose work has failed, and is being tried again',
  protected_gibibytes: 'Storage that is protected',
  quarantined_gibibytes: 'Storage in quarantine',
  held_volumes: 'Volumes whose PVC is gone, and which the hold keeps until they are quarantined',
  unprotected_claims: 'PVCs that have opted in to protection, and are not protected',
  resident_memory_bytes: "The process's memory",
};

type Family = keyof typeof families;

/** What the functions count for CloudWatch, by its name here. */
const gauges: Partial<Record<Metric, Family>> = {
  ProtectedGib: 'protected_gibibytes',
  QuarantinedGib: 'quarantined_gibibytes',
  HeldVolumes: 'held_volumes',
  UnprotectedClaims: 'unprotected_claims',
};

/** Their values are kubetender's own words. No text from a cluster becomes a label. */
type Labels = Record<string, string>;

export interface Metrics {
  add(family: Family, labels?: Labels, amount?: number): void;
  set(family: Family, value: number, labels?: Labels): void;
  /** Sets a timestamp to now. */
  stamp(family: Family, labels?: Labels): void;
  count: Platform['count'];
  /** In Prometheus' text format. */
  page(): HttpResponse;
}

export function createMetrics(): Metrics {
  const values = new Map<string, Map<string, number>>();

  function update(family: Family, labels: Labels, next: (value: number) => number): void {
    const pairs = Object.entries(labels).map(([key, value]) => `${key}="${value}"`);
    const id = pairs.length > 0 ? `{${pairs.join(',')}}` : '';
    const series = values.get(family) ?? new Map<string, number>();
    values.set(family, series.set(id, next(series.get(id) ?? 0)));
  }

  update('errors_total', {}, () => 0);
  return {
    add: (family, labels = {}, amount = 1) => update(family, labels, (value) => value + amount),
    set: (family, value, labels = {}) => update(family, labels, () => value),
    stamp: (family, labels = {}) => update(family, labels, () => Math.floor(Date.now() / second)),
    count(metric, _, value) {
      const family = gauges[metric];
      if (family) update(family, {}, () => value);
    },
    page() {
      const lines = Object.entries(families).flatMap(([family, help]) => [
        `# HELP kubetender_${family} ${help}`,
        `# TYPE kubetender_${family} ${family.endsWith('_total') ? 'counter' : 'gauge'}`,
        ...[...(values.get(family) ?? [])].map(([id, n]) => `kubetender_${family}${id} ${n}`),
      ]);
      const headers = { 'content-type': 'text/plain; version=0.0.4' };
      return { statusCode: 200, headers, body: `${lines.join('\n')}\n` };
    },
  };
}
