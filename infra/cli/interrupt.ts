import { setMaxListeners } from 'node:events';

export class Interrupted extends Error {
  override name = 'Interrupted';
}

/** Aborts on the first Ctrl-C or SIGTERM, so that a command can stop cleanly. A second ends the process. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.once(name, () => controller.abort(new Interrupted('Interrupted')));
  }
  return controller.signal;
}

/** The options of a session that such a signal stops. */
export function interruptible<Target>(
  target: Target,
  signal = interruptSignal(),
): Target & { mustStop: () => boolean } {
  return { ...target, mustStop: () => signal.aborted };
}
