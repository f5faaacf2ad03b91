/** The API server answered, and not with success. */
export class ApiError extends Error {
  override name = 'ApiError';
  readonly status: number;
  /** The reason in the server's Status. Empty if something else, such as a proxy, answered. */
  readonly reason: string;
  /** How many milliseconds its `Retry-After` asks for. */
  readonly retryAfter: number;

  constructor(status: number, reason: string, message: string, retryAfter = 0) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.retryAfter = retryAfter;
  }
}

/** No whole answer came. A write may or may not have happened. */
export class UnreachableError extends Error {
  override name = 'UnreachableError';
}

/** No credentials could be had: no kubeconfig, no such context, or a login that failed. */
export class CredentialsError extends Error {
  override name = 'CredentialsError';
}

export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.status === 404 && error.reason === 'NotFound';
}

export function isForbidden(error: unknown): boolean {
  return error instanceof ApiError && error.status === 403;
}

/** For `catch`, on a read that the caller can do without. */
export function ignoreForbidden(error: unknown): undefined {
  if (!isForbidden(error)) throw error;
}

/** The object was changed, created or deleted since it was read: read again. */
/** The revision that was asked for is no longer in the API server's history. */
export function isCompacted(error: unknown): boolean {
  return error instanceof ApiError && error.status === 410;
}

export function ignoreCompacted(error: unknown): undefined {
  if (!isCompacted(error)) throw error;
}

export function isConflict(error: unknown): boolean {
  return error instanceof ApiError && error.status === 409;
}

/** The server understood a write and will not take it: RBAC, validation, quota or a webhook. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && [400, 403, 413, 422].includes(error.status);
}

export function messageOf(error: unknown): string {
  const message =
    typeof error === 'object' && error !== null && 'message' in error && error.message;
  return typeof message === 'string' && message !== '' ? message : String(error);
}
