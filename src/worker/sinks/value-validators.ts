import type { ValueValidator } from '../../cdc/table';
import { checkLength, InvalidValueError } from '../../cdc/values';
import { ColumnType, MAX_VARCHAR_BYTES } from '../../common/column-type';
import type { Capabilities } from '../../doris/capabilities';
import { tokenizeJson, validateDocument } from '../../doris/json-document';
import { isText } from '../../doris/types';

/** Doris prints a UUID in this format, so no other text is read back unchanged. */
const CANONICAL_UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** The CRD's former default, which the API server has written into existing objects. */
const FORMER_MAX_STRING_BYTES = 1 << 20;

/** Returns the length limit of a STRING, given the job's `target.load.maxStringBytes`. */
export function getMaxStringBytes(capabilities: Capabilities, configured?: number): number {
  if (configured !== undefined && configured !== FORMER_MAX_STRING_BYTES) return configured;
  return (capabilities.longStrings ? 10 : 1) << 20;
}

type TextValidator = (text: string) => void;

/**
 * Returns the check that a value of `sourceType` needs for a Doris column of `targetType` whose text
 * has at most `maxBytes`. Returns undefined if the source's converter is sufficient.
 */
export function createValueValidator(
  sourceType: ColumnType,
  targetType: ColumnType,
  maxBytes: number,
): ValueValidator | undefined {
  if (sourceType.kind === 'array' && targetType.kind === 'array') {
    const validate = createValueValidator(sourceType.element, targetType.element, maxBytes);
    return (
      validate &&
      ((bytes, start, end) => {
        for (const token of tokenizeJson(bytes.toString('utf8', start, end))) {
          if (!'[,]'.includes(token)) validate(Buffer.from(token), 0, Buffer.byteLength(token));
        }
      })
    );
  }
  const { kind } = targetType;
  if (kind === 'json' || kind === 'variant') {
    return decodeAndValidate((text) => throwIfProblem(kind, validateDocument(kind, text)));
  }
  if (kind === 'uuid') {
    const problem = 'it is not a lower-case UUID with hyphens';
    return decodeAndValidate((text) => throwIfProblem(kind, !CANONICAL_UUID.test(text) && problem));
  }
  if (!isText(targetType)) return undefined;
  // Converters check the length of text, but not of short formats such as TIME, INET6 or DECIMAL(65).
  const sourceBytes = 'bytes' in sourceType ? sourceType.bytes : MAX_VARCHAR_BYTES;
  if (isText(sourceType) && maxBytes >= sourceBytes) return undefined;
  const validate = decodeAndValidate((text) => checkLength({ maxBytes }, Buffer.byteLength(text)));
  // A value is never longer than its JSON.
  return (bytes, start, end) => {
    if (end - start > maxBytes) validate(bytes, start, end);
  };
}

function decodeAndValidate(validate: TextValidator): ValueValidator {
  return (bytes, start, end) => {
    const json = bytes.toString('utf8', start, end);
    if (json !== 'null') validate(json[0] === '"' ? (JSON.parse(json) as string) : json);
  };
}

function throwIfProblem(kind: ColumnType['kind'], problem: string | false | undefined): void {
  if (!problem) return;
  throw new InvalidValueError(
    `${problem}, so a ${kind.toUpperCase()} column cannot store it. A STRING column can`,
  );
}
