import type { HttpResponse } from '../../events/invocations.ts';
import { ApiError, messageOf, UnreachableError } from '../../functions/shared/kubernetes/errors.ts';
import { reply } from '../../functions/shared/runtime/http.ts';

/** A failure whose message holds no name from the cluster, and so may be shown to anyone. */
export class Unhealthy extends Error {
  override name = 'Unhealthy';
}

/** What `/readyz` answers. Each part of the process reports on itself, under a name for people. */
export interface Health {
  /** The part has yet to show that it works. */
  starting(part: string): void;
  working(part: string): void;
  failing(part: string, error: unknown): void;
  isReady(): boolean;
  page(): HttpResponse;
}

/** `/readyz` takes no token, and the API server's own messages name users and objects. */
function publicCauseOf(error: unknown): string {
  if (error instanceof ApiError) return `the API server answered ${error.status}`;
  if (error instanceof UnreachableError || error instanceof Unhealthy) return error.message;
  return error instanceof Error && error.cause ? publicCauseOf(error.cause) : 'see the log';
}

/** `note` hears of each change: a part that fails, fails for another cause, or works again. */
export function createHealth(note: (message: string) => void): Health {
  const causes = new Map<string, string>();
  const starting = 'starting';
  return {
    starting: (part) => void causes.set(part, starting),
    working(part) {
      if ((causes.get(part) ?? starting) !== starting) note(`${part} works again.`);
      causes.delete(part);
    },
    failing(part, error) {
      const cause = publicCauseOf(error);
      if (causes.get(part) !== cause)
        note(`${part} fails, and is tried again: ${messageOf(error)}`);
      causes.set(part, cause);
    },
    isReady: () => causes.size === 0,
    page: () =>
      causes.size === 0
        ? reply(200, { message: 'ok' })
        : reply(503, { message: 'Not ready', causes: [...causes].map((one) => one.join(': ')) }),
  };
}
