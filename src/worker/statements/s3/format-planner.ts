import { z } from 'zod';
import { StallError } from '../../../common/errors';

/** The layout of the job's earlier files, stored so that all batches are read consistently. */
export const layoutSchema = z.object({
  /** CSV without a header: the maximum field count of a row. */
  fieldCount: z.number().optional(),
  /** CSV with a header, Parquet and ORC: the names, in the order of the first file. */
  header: z.array(z.string()).optional(),
  /** JSON: the keys that the statement reads, as written in the files. */
  jsonKeys: z.array(z.string()).optional(),
});
export type Layout = z.infer<typeof layoutSchema>;

/** Properties of `S3()` that replace the job's. An undefined value removes the property. */
export type PropertyOverrides = Record<string, string | undefined>;

/** How Doris must read one file. Files with equal plans share a call of `S3()`. */
export interface FilePlan {
  properties: PropertyOverrides;
  selectItems: string[];
  filter?: string;
  validation?: Validation;
}

/** A query for rows that `S3()` would misread or drop without an error. */
export interface Validation {
  properties: PropertyOverrides;
  rules: RowRule[];
}

export interface RowRule {
  /** An SQL expression that is not NULL for an invalid row. */
  violation: string;
  /** Whether the INSERT omits exactly these rows, so that a lenient session can continue. */
  isSkippable: boolean;
  /** The columns in which such a row is NULL. The row is valid if the statement filters it out. */
  nullColumns?: string[];
  /** Completes "3 rows have ". */
  description: string;
}

export interface FormatPlanner<Sample> {
  /** Variables that the statements need, unless the user's session sets them. */
  readonly sessionDefaults: Record<string, string>;
  /** Returns undefined if `text` is too short to contain a complete row. */
  parseSample(text: string, isComplete: boolean): Sample | undefined;
  /** Whether a sample of a whole file shows that it has no rows. */
  isEmpty(sample: Sample): boolean;
  /** Whether a sample of a whole file shows that the file conforms to `layout`. */
  isValid(sample: Sample, layout: Layout): boolean;
  /** Returns a plan for each of `samples`, and the layout to store with the batch. */
  planFiles(samples: Sample[], layout: Layout): Promise<{ plans: FilePlan[]; layout: Layout }>;
}

/** Session variables with which one scanner reads a whole file. No S3 object is this large. */
export const UNSPLIT_FILES = { file_split_size: String(2 ** 50) };

/** Creates an error for invalid file content. The job adds the file's key to `message`. */
export const createFileError = (message: string): StallError =>
  new StallError('FileUnreadable', message);

const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r' };

/** Decodes `column_separator` or `line_delimiter`, which is hexadecimal or has backslash escapes. */
export function decodeDelimiter(text: string): string {
  if (/^\\x/i.test(text)) return Buffer.from(text.replace(/\\x/gi, ''), 'hex').toString('latin1');
  return text.replace(/\\([tnr\\'"])/g, (_, character) => ESCAPES[character] ?? character);
}
