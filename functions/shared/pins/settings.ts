import type { Config } from '../../../events/config/config.ts';
import type { Settings } from '../../../events/settings.ts';
import type { Finding } from '../chores/chore.ts';
import { invalidSettings } from '../chores/findings.ts';
import type { KubeObject } from '../kubernetes/objects.ts';
import { effective, isPaused, sourcesOf } from '../settings/effective.ts';
import type { Names } from './fields.ts';

export interface PinSettings {
  mode: Settings['pin-images'];
  names: Names;
  isPaused: boolean;
  /** While there are any, nothing is written: pinning some fields now means a second rollout later. */
  invalid: Finding[];
}

export function pinSettings(
  object: KubeObject,
  namespace: KubeObject | undefined,
  config: Config,
): PinSettings {
  const sources = sourcesOf(object, namespace, config);
  const mode = effective('pin-images', sources);
  const env = effective('image-env', sources);
  const args = effective('image-args', sources);
  return {
    mode: mode.value,
    names: { env: env.value, args: args.value },
    isPaused: isPaused(sources),
    invalid: invalidSettings([mode, env, args, effective('paused', sources)]),
  };
}
