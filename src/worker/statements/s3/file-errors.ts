import { JobError, StallError } from '../../../common/errors';
import { InvalidInputError, UnclassifiedError } from '../../../doris/failures';

/** Returns whether Doris reports that a file's name or content is the cause of `error`. */
function isCausedByFile(error: JobError): boolean {
  return error instanceof InvalidInputError || ['BadRows', 'FileUnreadable'].includes(error.reason);
}

/** Returns whether the statement that failed with `error` might succeed with other files. */
export function isPossiblyCausedByFiles(error: unknown): error is JobError {
  if (error instanceof UnclassifiedError) return true;
  return (
    error instanceof StallError && (error.reason === 'StatementRefused' || isCausedByFile(error))
  );
}

/** Adds `key` to the error of a statement that read only that file. */
export function addFileContext(error: JobError, key: string): JobError {
  const name = JSON.stringify(key);
  if (isCausedByFile(error)) {
    return new StallError(
      error.reason,
      `File ${name} cannot be loaded. ${error.message} ` +
        'Fix spec.sql, replace or delete the file, or set properties.offset to its key to skip it.',
    );
  }
  const message = `${error.message} The statement read file ${name}.`;
  return error instanceof UnclassifiedError
    ? new UnclassifiedError(message)
    : new StallError(
        error.reason,
        `${message} Check spec.sql, which must match that file's columns.`,
      );
}
