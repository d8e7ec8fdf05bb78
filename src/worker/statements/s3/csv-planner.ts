import { StallError } from '../../../common/errors';
import type { Capabilities } from '../../../doris/capabilities';
import { quoteName, quoteText } from '../../../doris/names';
import { BOM, CsvDialect, CsvSample, parseCsvSample } from '../../../s3/csv-sample';
import { CsvColumn, mapByHeader, mapByPosition, parseCsvSchema } from './csv-columns';
import { createEnclosedQuoting, createTrimmedQuoting, Quoting } from './csv-quoting';
import {
  createFileError,
  decodeDelimiter,
  FilePlan,
  FormatPlanner,
  Layout,
  PropertyOverrides,
  RowRule,
  UNSPLIT_FILES,
} from './format-planner';
import type { StatementColumns } from './statement-columns';

/** The CSV formats of `S3()`. */
export const HEADER_LINE_COUNTS: Record<string, number | undefined> = {
  csv: 0,
  csv_with_names: 1,
  csv_with_names_and_types: 2,
};

/**
 * `S3()` reads CSV by position and ignores extra fields. So each file is read as `c1`, `c2` and so
 * on, with one extra column to detect such fields, and a subquery provides the column names.
 */
export class CsvPlanner implements FormatPlanner<CsvSample> {
  readonly sessionDefaults: Record<string, string>;
  private readonly dialect: CsvDialect;
  private readonly schema: CsvColumn[] | undefined;

  constructor(
    private readonly capabilities: Capabilities,
    private readonly statement: StatementColumns,
    format: string,
    private readonly options: Record<string, string | undefined>,
    private readonly partitionKeys: string[],
  ) {
    const headerLineCount = HEADER_LINE_COUNTS[format] ?? 0;
    this.dialect = {
      separator: decodeDelimiter(options.column_separator || ','),
      lineDelimiter: options.line_delimiter ? decodeDelimiter(options.line_delimiter) : undefined,
      quote: options.enclose ?? '"',
      escape: (capabilities.s3TrimsQuotes && options.escape) || undefined,
      headerLineCount,
      skipLineCount: headerLineCount > 0 ? 0 : Number(options.skip_lines) || 0,
    };
    this.schema = options.csv_schema ? parseCsvSchema(options.csv_schema) : undefined;
    // Doris splits a large file at any line break, also one inside quotes.
    const mayEncloseLineBreaks = capabilities.s3Enclose && this.dialect.quote !== '';
    this.sessionDefaults = mayEncloseLineBreaks ? UNSPLIT_FILES : {};
  }

  parseSample(text: string, isComplete: boolean): CsvSample | undefined {
    const sample = parseCsvSample(text, isComplete, this.dialect);
    if (sample?.rowCount === 0 && sample.header.some((name) => /[\r\n]/.test(name))) {
      throw createFileError(
        'Its header extends to the end of the file. Check its quotes and options.line_delimiter.',
      );
    }
    return sample;
  }

  isEmpty(sample: CsvSample): boolean {
    return sample.rowCount === 0;
  }

  isValid(sample: CsvSample, layout: Layout): boolean {
    return !sample.hasQuotes && sample.maxFieldCount <= getFieldCount(sample, layout);
  }

  async planFiles(samples: CsvSample[], previousLayout: Layout) {
    const mapFields = this.dialect.headerLineCount > 0 ? mapByHeader : mapByPosition;
    const { statement, schema } = this;
    const { columns, fieldIndexes, layout } = mapFields(samples, previousLayout, statement, schema);
    const plans = samples.map((sample, index) =>
      this.planFile(sample, getFieldCount(sample, layout), columns, fieldIndexes[index]),
    );
    return { plans, layout };
  }

  private planFile(
    sample: CsvSample,
    fieldCount: number,
    columns: CsvColumn[],
    fieldIndexes: number[],
  ): FilePlan {
    const { s3CsvSchema } = this.capabilities;
    const { enclose, isTrimmed, quoting } = this.chooseQuoting(sample);
    const fields = this.getFieldExpressions(sample, fieldCount);
    const types = Array<string>(fieldCount + 1).fill('string');
    const stringSchema = formatSchema(types);

    const selectItems = columns.map(({ name, type }, columnIndex) => {
      const index = fieldIndexes[columnIndex];
      // Doris converts a typed field itself, with NULL for an empty one, if it removes the quotes.
      const isTyped = type !== 'string' && index >= 0 && (isTrimmed || !quoting);
      if (isTyped) types[index] = type;
      let value = fields[index] ?? 'NULL';
      if (index >= 0 && !isTyped && quoting) value = quoting.buildDecodeExpression(value);
      if (index < 0 || (type !== 'string' && !isTyped)) value = `CAST(${value} AS ${type})`;
      return `${value} AS ${quoteName(name)}`;
    });

    const properties = this.getProperties(sample, enclose);
    // With a schema, Doris provides no partition columns.
    const usesSchema = s3CsvSchema && this.partitionKeys.length === 0;
    const extraField = `c${fieldCount + 1}`;
    const extraFieldRule: RowRule = {
      violation: extraField,
      isSkippable: usesSchema,
      description: this.describeExtraFields(fieldCount),
    };
    if (!s3CsvSchema && sample.maxFieldCount > fieldCount) {
      throw new StallError('BadRows', `Some rows have ${extraFieldRule.description}`);
    }
    const rules = [
      ...(quoting ? [this.createQuoteRule(quoting, fields, sample)] : []),
      ...(s3CsvSchema ? [extraFieldRule] : []),
    ];
    return {
      properties: { ...properties, csv_schema: usesSchema ? formatSchema(types) : undefined },
      selectItems,
      filter: usesSchema ? `${extraField} IS NULL` : undefined,
      validation: {
        properties: { ...properties, csv_schema: s3CsvSchema ? stringSchema : undefined },
        rules,
      },
    };
  }

  private chooseQuoting(sample: CsvSample) {
    const { s3Enclose, s3TrimsQuotes, s3EnclosesAfterBom } = this.capabilities;
    const { quote, escape, separator } = this.dialect;
    const isEnclosed = s3Enclose && quote !== '' && (s3EnclosesAfterBom || !hasBomInRow(sample));
    const isTrimmed = isEnclosed && (s3TrimsQuotes || quote !== '"');
    let quoting: Quoting | undefined;
    // With an escape character, Doris decodes the field itself.
    if (isTrimmed && !escape) quoting = createTrimmedQuoting(quote, separator);
    if (!isTrimmed && quote !== '') quoting = createEnclosedQuoting(quote);
    return { enclose: isEnclosed ? quote : undefined, isTrimmed, quoting };
  }

  /** Without a schema, Doris takes the names from the header, and early releases keep a BOM. */
  private getFieldExpressions(sample: CsvSample, fieldCount: number): string[] {
    const { s3CsvSchema, s3Enclose } = this.capabilities;
    if (!s3CsvSchema && sample.header.length > 0) return sample.rawFirstLine.map(quoteName);
    const fields = Array.from({ length: fieldCount }, (_, index) => `c${index + 1}`);
    if (!s3Enclose && hasBomInRow(sample)) fields[0] = `replace(c1, ${quoteText(BOM)}, '')`;
    return fields;
  }

  private getProperties(sample: CsvSample, enclose: string | undefined): PropertyOverrides {
    const { s3CsvSchema, s3Crlf } = this.capabilities;
    const { lineDelimiter } = sample;
    const isDefaultDelimiter = lineDelimiter === '\n' || (lineDelimiter === '\r\n' && s3Crlf);
    return {
      ...(s3CsvSchema && { format: 'csv', skip_lines: String(sample.skipLineCount) }),
      ...(!this.options.line_delimiter && !isDefaultDelimiter && { line_delimiter: lineDelimiter }),
      enclose,
      // It would remove a second pair of quotes.
      ...(this.dialect.quote === '"' && { trim_double_quotes: undefined }),
    };
  }

  private describeExtraFields(fieldCount: number): string {
    const hasHeader = this.dialect.headerLineCount > 0;
    return (
      `more than the ${fieldCount} fields of ${hasHeader ? 'the header' : 'this job'}. ` +
      'Enclose values that contain the separator in quotes' +
      (hasHeader ? '.' : ', or list every field in options.csv_schema.')
    );
  }

  /** Such a row is never skippable: it may hide later rows, or be a fragment of one. */
  private createQuoteRule(quoting: Quoting, fields: string[], sample: CsvSample): RowRule {
    const { version, s3TrimsQuotes, s3EnclosesAfterBom } = this.capabilities;
    const violations = fields.map(
      (field) => `if(${quoting.buildMalformedCondition(field)}, 1, NULL)`,
    );
    const isLimitedByBom = hasBomInRow(sample) && !s3EnclosesAfterBom;
    const advice = [
      'If quotes are ordinary text in these files, set options.enclose to "".',
      s3TrimsQuotes
        ? 'If a backslash escapes them, set options.escape to one backslash.'
        : 'Doris reads all of RFC 4180 from 3.1.',
      isLimitedByBom && 'Before Doris 4.0.6, remove the BOM or add a header.',
    ];
    return {
      violation: `coalesce(${violations.join(', ')}, NULL)`,
      isSkippable: false,
      description: `quotes that Doris ${version} cannot read. ${advice.filter(Boolean).join(' ')}`,
    };
  }
}

const hasBomInRow = ({ hasBom, skipLineCount }: CsvSample) => hasBom && skipLineCount === 0;

const getFieldCount = (sample: CsvSample, layout: Layout) =>
  layout.fieldCount ?? sample.header.length;

const formatSchema = (types: string[]) =>
  types.map((type, index) => `c${index + 1}:${type}`).join(';');
