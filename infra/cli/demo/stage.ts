import { isDeepStrictEqual } from 'node:util';
import type { Kind } from '../../../events/kinds.ts';
import { settingPrefix } from '../../../events/names.ts';
import type { SettingKey } from '../../../events/settings.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { isConflict } from '../../../functions/shared/kubernetes/errors.ts';
import type { Manifest } from '../../../functions/shared/kubernetes/objects.ts';
import type { MergePatch } from '../../../functions/shared/kubernetes/writes.ts';
import type { Attached } from '../../sandbox/attached.ts';
import { waitFor } from '../../sandbox/wait.ts';

export interface Narrator {
  /** Something that the user of a cluster does. */
  step(text: string): void;
  /** A result that was read back from the cluster and is right. */
  confirmed(text: string): void;
}

/** What a scene of the demo works with. */
export interface Stage {
  attached: Attached;
  cluster: Cluster;
  signal: AbortSignal;
  /** While it is off, no event reaches a chore, and none is kept for later. */
  power: { isOn: boolean };
  step: (text: string) => void;
  namespace: (name: string, settings?: Partial<Record<SettingKey, string>>) => Promise<void>;
  create: (object: Manifest) => Promise<void>;
  patch: (kind: Kind, namespace: string, name: string, patch: MergePatch) => Promise<void>;
  remove: (kind: Kind, namespace: string, name: string) => Promise<void>;
  /** Waits until `read` gives `expected`, and throws with what it gave if that takes too long. */
  reach: (what: string, read: () => Promise<unknown>, expected: unknown) => Promise<void>;
  /** The same, for a result that the demo shows. */
  check: (what: string, read: () => Promise<unknown>, expected: unknown) => Promise<void>;
}

export interface Scene {
  title: string;
  play(stage: Stage): Promise<void>;
}

export function annotationsFor(
  settings: Partial<Record<SettingKey, string>>,
): Record<string, string> {
  return Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [settingPrefix + key, value]),
  );
}

export function createStage(
  attached: Attached,
  narrator: Narrator,
  { signal, timeout, power }: Pick<Stage, 'signal' | 'power'> & { timeout: number },
): Stage {
  const cluster = attached.sandbox.admin;

  async function reach(
    what: string,
    read: () => Promise<unknown>,
    expected: unknown,
  ): Promise<void> {
    let actual: unknown;
    try {
      await waitFor(what, async () => isDeepStrictEqual((actual = await read()), expected), {
        signal,
        timeout,
        interval: 100,
      });
    } catch (cause) {
      signal.throwIfAborted();
      throw new Error(
        `Wrong result: ${what}. Expected ${JSON.stringify(expected)}, found ${JSON.stringify(actual)}.`,
        { cause },
      );
    }
  }

  async function change(
    kind: Kind,
    namespace: string,
    name: string,
    patch?: MergePatch,
  ): Promise<void> {
    const object = await cluster.get(kind, namespace, name);
    if (!object) throw new Error(`${kind} ${namespace}/${name} is missing`);
    try {
      await cluster.write(patch ? { verb: 'patch', object, patch } : { verb: 'delete', object });
    } catch (error) {
      if (!isConflict(error)) throw error;
      await change(kind, namespace, name, patch);
    }
  }

  async function create(object: Manifest): Promise<void> {
    await cluster.write({ verb: 'create', object });
  }

  return {
    attached,
    cluster,
    signal,
    power,
    create,
    reach,
    patch: change,
    remove: change,
    step: (text) => narrator.step(text),
    async namespace(name, settings = {}) {
      await create({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name, annotations: annotationsFor(settings) },
      });
      const isReady = async (): Promise<boolean> =>
        Boolean(await cluster.get('ServiceAccount', name, 'default'));
      await reach(`the namespace ${name} takes pods`, isReady, true);
    },
    async check(what, read, expected) {
      await reach(what, read, expected);
      narrator.confirmed(what);
    },
  };
}
