import { constants, createGunzip } from 'zlib';
import { describeError, StallError } from '../../../common/errors';
import type { Doris } from '../../../doris/doris';
import type { Bucket, S3File } from '../../../s3/bucket';
import type { S3Function } from './s3-function';
import {
  createFileError,
  decodeDelimiter,
  FormatPlanner,
  PropertyOverrides,
  UNSPLIT_FILES,
} from './format-planner';

/** Properties that make `S3()` return each line of a file as `c1`. */
export const LINE_PROPERTIES: PropertyOverrides = {
  format: 'csv',
  column_separator: '\x01\x02\x03',
  enclose: undefined,
  escape: undefined,
  trim_double_quotes: undefined,
  skip_lines: undefined,
  csv_schema: undefined,
  jsonpaths: undefined,
  json_root: undefined,
  path_partition_keys: undefined,
};

/** A longer prefix is read only while the first row is incomplete. */
const PREFIX_SIZES = [2 ** 15, 2 ** 18, 2 ** 21, 2 ** 24];
/** Converts a prefix size to the number of lines to request from Doris. */
const BYTES_PER_LINE = 512;
const NON_GZIP_SUFFIX_PATTERN = /\.(bz2|lz4|lzo|lzo_deflate|deflate|snappy|zstd?)$/i;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

export interface SampledFile<Sample> {
  file: S3File;
  sample: Sample;
  /** Whether the sample covers the whole file. */
  isComplete: boolean;
  /** Sets `compress_type` if Doris would otherwise assume the wrong compression. */
  properties: PropertyOverrides;
}

interface Prefix {
  text: string;
  isComplete: boolean;
  properties: PropertyOverrides;
}

/** Reads the first rows of files, normally with one range request for each. */
export class FileSampler {
  /** If Doris uses an IAM role, the worker's credentials may have only the list permission. */
  private canGetObjects = true;

  constructor(
    private readonly doris: Doris,
    private readonly bucket: Bucket,
    private readonly s3: S3Function,
  ) {}

  async sampleFile<Sample>(
    file: S3File,
    format: FormatPlanner<Sample>,
  ): Promise<SampledFile<Sample>> {
    for (const size of PREFIX_SIZES) {
      const { text, isComplete, properties } = await this.readPrefix(file, size);
      if (/^(\ufffd\ufffd|[^]?\0[^]\0)/.test(text)) {
        throw createFileError('It is not UTF-8 text, and may be UTF-16. Save it as UTF-8.');
      }
      const sample = format.parseSample(text, isComplete);
      if (sample !== undefined) return { file, sample, isComplete, properties };
    }
    throw createFileError(
      `No row ends within its first ${Math.max(...PREFIX_SIZES) / 2 ** 20} MiB. ` +
        'Check its quotes, options.line_delimiter and options.json_root.',
    );
  }

  private async readPrefix(file: S3File, size: number): Promise<Prefix> {
    const compression = this.s3.options.compress_type ?? 'unknown';
    const isInferred = /^unknown$/i.test(compression);
    const canDecode = isInferred
      ? !NON_GZIP_SUFFIX_PATTERN.test(file.key)
      : /^(gz|plain)$/i.test(compression);
    if (!canDecode || !this.canGetObjects) return this.queryLines(file, size / BYTES_PER_LINE);

    let bytes: Buffer | undefined;
    try {
      bytes = await this.bucket.readPrefix(file, size);
    } catch (error) {
      if (!(error instanceof StallError && error.reason === 'S3AccessDenied')) throw error;
      this.canGetObjects = false;
      return this.readPrefix(file, size);
    }
    if (!bytes) throw createFileError('It is listed, but GetObject does not find that version.');
    const isGzip = bytes.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC);
    const content = isGzip ? await gunzipPrefix(bytes, size) : bytes;
    const hasCompressionMismatch =
      isGzip !== (isInferred ? /\.gz$/i.test(file.key) : /gz/i.test(compression));
    return {
      text: content.toString(),
      isComplete: bytes.length >= file.size && (!isGzip || content.length < size),
      properties: hasCompressionMismatch ? { compress_type: isGzip ? 'gz' : 'plain' } : {},
    };
  }

  /** With one scanner, the limit selects the first lines. Doris omits blank lines and a BOM. */
  private async queryLines(file: S3File, lineCount: number): Promise<Prefix> {
    const call = await this.s3.buildCall([file], LINE_PROPERTIES);
    const sql = `SELECT * FROM ${call} LIMIT ${lineCount}`;
    const rows = this.doris.capabilities.variables.has('file_split_size')
      ? await this.doris.queryInSession(sql, { variables: UNSPLIT_FILES })
      : await this.doris.query(sql);
    const delimiter = decodeDelimiter(this.s3.options.line_delimiter || '\n');
    return {
      text: rows.map(({ c1 }) => `${c1 ?? '\\N'}${delimiter}`).join(''),
      isComplete: rows.length < lineCount,
      properties: {},
    };
  }
}

/** Decompresses a prefix of a gzip stream, and stops after at least `size` output bytes. */
async function gunzipPrefix(bytes: Buffer, size: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of createGunzip({ finishFlush: constants.Z_SYNC_FLUSH }).end(bytes)) {
      chunks.push(chunk);
      if ((length += chunk.length) >= size) break;
    }
  } catch (error) {
    throw createFileError(`Its gzip data is invalid: ${describeError(error)}.`);
  }
  return Buffer.concat(chunks);
}
