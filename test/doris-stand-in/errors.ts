/** An error with Doris's message text. Most use MySQL's generic error code, 1105. */
export class DorisError extends Error {
  constructor(readonly detail: string, readonly code = 1105) {
    super(`errCode = 2, detailMessage = ${detail}`);
  }
}

/** Creates the error for a `feature` that Doris may support but the stand-in does not model. */
export function createNotModelledError(feature: string): DorisError {
  return new DorisError(`The Doris stand-in does not model ${feature}`);
}
