import { StallError } from '../common/errors';

const REASON = 'PositionLost';

/**
 * The server no longer has the changes after the job's position. Later writes can make that
 * undetectable, so the worker stores this error in the checkpoint.
 */
export class PositionLostError extends StallError {
  constructor(message: string) {
    super(REASON, message);
  }
}

const formatMessage = (cause: string) =>
  `${cause}, so changes may be missing. Resync the job to copy its tables again.`;

export function createPositionLostError(cause: string): PositionLostError {
  return new PositionLostError(formatMessage(cause));
}

/** For a position from another server. It is not stored, so the job resumes on the right one. */
export function createWrongServerError(cause: string): StallError {
  return new StallError(REASON, formatMessage(cause));
}
