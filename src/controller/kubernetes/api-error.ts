import type { V1Status } from '@kubernetes/client-node';

export class ApiError extends Error {
  constructor(readonly code: number, readonly status: V1Status) {
    super(status.message ?? `The API server responded with status ${code}`);
  }
}

export const hasStatusCode = (error: unknown, ...codes: number[]): error is ApiError =>
  error instanceof ApiError && codes.includes(error.code);

/**
 * Admission could not update a ResourceQuota's usage, because another request did so concurrently.
 * The request was not applied, and the error is not about the requested object.
 */
export const isQuotaConflict = (error: unknown): boolean =>
  hasStatusCode(error, 409) && error.status.details?.kind === 'resourcequotas';

/** A schema violation is also `Invalid`, but it names the object or its fields. */
export function isPatchTestFailure(error: unknown): boolean {
  if (!hasStatusCode(error, 422)) return false;
  const { reason, details } = error.status;
  return reason === 'Invalid' && !details?.kind && !details?.causes?.length;
}

/**
 * For `.catch`: returns `undefined` for these outcomes of the requested object. A status code does
 * not identify them, since admission plugins, webhooks and proxies use the same codes.
 */
export const ignoreReasons =
  (...reasons: ('NotFound' | 'AlreadyExists' | 'Conflict')[]) =>
  (error: unknown): undefined => {
    const isListed = error instanceof ApiError && reasons.some((x) => x === error.status.reason);
    if (isListed && !isQuotaConflict(error)) return undefined;
    throw error;
  };
