import type { S3Spec } from '../../../api/spec';
import { StallError } from '../../../common/errors';
import type { Doris } from '../../../doris/doris';
import { quoteText } from '../../../doris/names';
import type { Bucket, S3File } from '../../../s3/bucket';
import { buildKeyPattern } from '../../../s3/file-set';
import type { PropertyOverrides } from './format-planner';
import { toLowerCaseKeys } from '../../../doris/insert-session';

/** The only column that `S3()` returns if it matches no file. */
const NO_FILE_COLUMN = '__dummy_col';

/** Builds calls of Doris's `S3()` table-valued function that read specific files. */
export class S3Function {
  /** `source.options` with lower-case names and the operator's defaults. */
  readonly options: PropertyOverrides;

  constructor(
    private readonly doris: Doris,
    private readonly bucket: Bucket,
    private readonly source: S3Spec,
  ) {
    const { s3Function, version } = doris.capabilities;
    if (!s3Function) {
      throw new StallError('UnsupportedDoris', `Doris ${version} has no S3(). Upgrade it to 1.2.`);
    }
    // The generated `uri` is always in a form that Doris parses without this option.
    const { force_parsing_by_standard_uri: _forced, ...options } = toLowerCaseKeys(source.options);
    this.options = {
      // Doris's own defaults for these differ between versions.
      ...(/^csv/i.test(source.format) && { column_separator: ',' }),
      ...(/^json$/i.test(source.format) &&
        !/^true$/i.test(options.strip_outer_array ?? '') && { read_json_by_line: 'true' }),
      ...options,
    };
  }

  /** Whether one call can read a list of files. */
  get supportsFileLists(): boolean {
    return this.doris.capabilities.s3Lists;
  }

  /** The returned SQL contains the access keys and must never be logged. */
  async buildCall(files: S3File[], overrides: PropertyOverrides = {}): Promise<string> {
    const { pattern, isPlain } = buildKeyPattern(files.map(({ key }) => key));
    // Doris versions accept different characters, and silently skip an unmatched file.
    if (!isPlain) await this.readColumnNames(files, overrides);
    return formatCall(await this.buildProperties(pattern, overrides));
  }

  /** Returns the columns of the first file that Doris finds. Stalls if it finds none of `files`. */
  async readColumnNames(files: S3File[], overrides: PropertyOverrides = {}): Promise<string[]> {
    const { pattern } = buildKeyPattern(files.map(({ key }) => key));
    // With `csv_schema`, Doris does not check that a file exists.
    const properties = await this.buildProperties(pattern, { ...overrides, csv_schema: undefined });
    const { columns } = await this.doris.queryResultSet(
      `SELECT * FROM ${formatCall(properties)} LIMIT 0`,
    );
    if (columns.every((column) => column === NO_FILE_COLUMN)) {
      throw new StallError(
        'FileUnreadable',
        `Doris ${this.doris.capabilities.version} cannot find a file with this key. ` +
          'Rename it, using only letters, digits and any of "_-.=/".',
      );
    }
    return columns;
  }

  private async buildProperties(
    pattern: string,
    overrides: PropertyOverrides,
  ): Promise<PropertyOverrides> {
    const { s3Properties } = this.doris.capabilities;
    const { scheme, endpoint, region, pathStyle, bucket } = this.bucket.location;
    const prefix = s3Properties ? 's3.' : '';
    const keys = 's3.role_arn' in this.options ? undefined : await this.bucket.getAccessKeys();
    const virtualHost = s3Properties
      ? `${scheme}://${bucket}`
      : endpoint.replace('://', `://${bucket}.`);
    return {
      ...this.options,
      format: this.source.format,
      ...overrides,
      uri: `${pathStyle ? `${endpoint}/${bucket}` : virtualHost}/${pattern}`,
      use_path_style: String(pathStyle),
      ...(s3Properties && { 's3.endpoint': endpoint }),
      [`${prefix}region`]: region,
      ...(keys && {
        [`${prefix}access_key`]: keys.accessKeyId,
        [`${prefix}secret_key`]: keys.secretAccessKey,
      }),
      ...(keys?.sessionToken && { [`${prefix}session_token`]: keys.sessionToken }),
    };
  }
}

function formatCall(properties: PropertyOverrides): string {
  const pairs = Object.entries(properties).flatMap(([name, value]) =>
    value === undefined ? [] : `${quoteText(name)} = ${quoteText(value)}`,
  );
  return `S3(${pairs.join(', ')})`;
}
