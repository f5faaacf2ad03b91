import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';

export type Verdict =
  | { state: 'ok' | 'skipped'; message: string }
  | {
      state: 'failed';
      message: string;
      mend: string;
      /** A shell command that mends it, and returns only once it has. */
      script?: string;
    };

export interface Check {
  name: string;
  /** Set where several clusters are checked at once. */
  cluster?: string;
  /** What to do if the check itself cannot be made. */
  needs: string;
  run: () => Promise<Verdict>;
}

export function ok(message: string): Verdict {
  return { state: 'ok', message };
}

/** The check could not show what it is for. That is no pass. */
export function skipped(message: string): Verdict {
  return { state: 'skipped', message };
}

export function failed(message: string, mend: string): Verdict {
  return { state: 'failed', message, mend };
}

export function awsCheck(name: string, actions: string, run: Check['run']): Check {
  const needs = `Use AWS credentials for the cluster's account that allow ${actions}, and --region if it is not your default.`;
  return { name, needs, run };
}

/** A check that cannot be made fails: unknown is not healthy. */
export async function verdictOf({ run, needs }: Check): Promise<Verdict> {
  try {
    return await run();
  } catch (error) {
    return failed(`Could not check: ${messageOf(error)}`, needs);
  }
}
