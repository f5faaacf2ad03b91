import type { BusEvent, WorkEvent } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { Resolver } from '../images/resolver.ts';
import type { Cluster } from '../kubernetes/cluster.ts';

export type Log = Record<
  'debug' | 'info' | 'warn' | 'error',
  (message: string, fields?: Record<string, unknown>) => void
>;

/** One cluster, as one function's user, with the configuration that applies to it. */
export interface Target {
  name: string;
  cluster: Cluster;
  config: Config;
}

export type Metric =
  | 'AuditEvents'
  | 'QuarantineCapReached'
  | 'ProtectedGib'
  | 'QuarantinedGib'
  | 'HeldVolumes'
  | 'UnprotectedClaims'
  | 'LastContact';

/** What a function needs from where it runs. Lambda and the embedded host each provide one. */
export interface Platform {
  log: Log;
  /** Undefined if the installation has no such cluster. */
  connect(cluster: string): Promise<Target | undefined>;
  /** Throws unless every event was taken. */
  publish(events: BusEvent[]): Promise<void>;
  /** Puts an event on this chore's own queue, to be delivered after at most 900 seconds. */
  later(event: WorkEvent, delaySeconds: number): Promise<void>;
  count: (metric: Metric, cluster: string, value: number) => void;
  /** Whether `secret` is the one that lets a caller speak for this cluster. */
  verify(purpose: 'audit' | 'admission', cluster: string, secret: string): Promise<boolean>;
}

export type ChorePlatform = Pick<Platform, 'log' | 'connect' | 'publish' | 'later' | 'count'> & {
  /** Only for a chore that calls registries. */
  images?(config: Config): Resolver;
};

/** The part of Lambda's context that the handlers use. */
export interface Invocation {
  awsRequestId: string;
  getRemainingTimeInMillis(): number;
}

export type Handler<Result> = (event: unknown, invocation: Invocation) => Promise<Result>;

const ignore = (): void => undefined;

export const silentLog: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
