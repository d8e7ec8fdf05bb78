import { StallError } from '../../../common/errors';
import { isSameName } from '../../../common/same-name';
import type { CsvSample } from '../../../s3/csv-sample';
import { createFileError, Layout } from './format-planner';
import {
  assertNoRenamedColumn,
  canPairByName,
  deduplicateNames,
  includesName,
  StatementColumns,
} from './statement-columns';

/** A column that the statement can read. */
export interface CsvColumn {
  name: string;
  /** A type of `csv_schema`. */
  type: string;
}

/** Which field of each file supplies each column. */
export interface FieldMapping {
  columns: CsvColumn[];
  /** For each file and column, the field's index, or -1 for NULL. */
  fieldIndexes: number[][];
  layout: Layout;
}

const TYPE_PATTERN =
  /^((tiny|small|big|large)?int|float|double|string|boolean|date(time(\(\d\))?)?|decimal\(\d+,\d+\))$/;

/** Parses the option `csv_schema`, such as `id:int;price:decimal(9,2)`. */
export function parseCsvSchema(text: string): CsvColumn[] {
  const entries = text.replaceAll(' ', '').toLowerCase().split(';').filter(Boolean);
  return entries.map((entry) => {
    const [name, type = ''] = entry.split(':');
    if (name !== '' && TYPE_PATTERN.test(type)) return { name, type };
    throw new StallError(
      'InvalidSpec',
      `spec.source.s3.options.csv_schema has the entry "${entry}". Write name:type, with a type ` +
        'that S3() supports, such as string, int, decimal(9,2) or datetime(3).',
    );
  });
}

const toStringColumn = (name: string): CsvColumn => ({ name, type: 'string' });

/** For files without a header. `schema` is the user's `csv_schema`. */
export function mapByPosition(
  samples: CsvSample[],
  layout: Layout,
  statement: StatementColumns,
  schema: CsvColumn[] | undefined,
): FieldMapping {
  const declaredCount = schema?.length ?? statement.starTargets?.length;
  const requiredCount = declaredCount ?? statement.highestFieldNumber;
  const fieldCount =
    declaredCount ?? Math.max(requiredCount, layout.fieldCount ?? samples[0].commonFieldCount);
  // A schema makes its last fields optional. A single field indicates a wrong separator.
  const minimumCount = schema ? Math.min(requiredCount, 2) : requiredCount;
  const shortSample = samples.find(({ maxFieldCount }) => maxFieldCount < minimumCount);
  if (shortSample) {
    throw createFileError(
      `The statement reads ${requiredCount} fields, but the first rows have at most ` +
        `${shortSample.maxFieldCount}. Check options.column_separator and the file's quotes, or list ` +
        'the fields in options.csv_schema to make the last ones optional.',
    );
  }
  const indexes = Array.from({ length: fieldCount }, (_, index) => index);
  return {
    columns: schema ?? indexes.map((index) => toStringColumn(`c${index + 1}`)),
    fieldIndexes: samples.map(() => indexes),
    layout: { fieldCount },
  };
}

/** For files with a header. `schema` is the user's `csv_schema`. */
export function mapByHeader(
  samples: CsvSample[],
  layout: Layout,
  statement: StatementColumns,
  schema: CsvColumn[] | undefined,
): FieldMapping {
  const headers = samples.map(({ header }) =>
    header.map((name, index) => statement.findIdentifier(name) ?? (name.trim() || `_c${index}`)),
  );
  const [unsplitHeader] =
    headers.find((names) => names.length === 1 && /[,;\t|]/.test(names[0])) ?? [];
  if (unsplitHeader !== undefined && statement.findIdentifier(unsplitHeader) === undefined) {
    throw createFileError(
      `Its header is one field that contains ${JSON.stringify(
        /[,;\t|]/.exec(unsplitHeader)?.[0],
      )}. ` + 'Check options.column_separator.',
    );
  }
  const declaredNames = schema?.map(({ name }) => name) ?? statement.starTargets;
  const referenceNames = statement.chooseReferenceNames(layout.header, headers[0], declaredNames);
  let knownNames = referenceNames;
  let sourceNames: string[];
  let toleratedNames: string[] | undefined;
  if (declaredNames && canPairByName(referenceNames, declaredNames)) {
    sourceNames = declaredNames;
  } else if (declaredNames && canPairByName(headers[0], declaredNames)) {
    sourceNames = declaredNames;
    // A file with the names of `reference` fails, and is read by position once the batch is split.
    toleratedNames = [];
  } else if (schema) {
    sourceNames = referenceNames.slice(0, schema.length);
  } else if (statement.hasStar) {
    sourceNames = referenceNames;
  } else {
    sourceNames = deduplicateNames([...referenceNames, ...headers.flat()]).filter(
      (name) => statement.findIdentifier(name) !== undefined,
    );
    knownNames = deduplicateNames([...referenceNames, ...sourceNames]);
  }
  const columns = schema ?? sourceNames.map(toStringColumn);
  const fieldIndexes = headers.map((header) => {
    assertNoRenamedColumn(header, sourceNames, toleratedNames ?? knownNames);
    return columns.map((_, index) => findField(header, sourceNames[index]));
  });
  return { columns, fieldIndexes, layout: { header: knownNames } };
}

function findField(header: string[], name: string | undefined): number {
  if (name === undefined) return -1;
  const index = header.findIndex((other) => isSameName(other, name));
  if (includesName(header.slice(index + 1), name)) {
    throw createFileError(`Its header has the column ${JSON.stringify(name)} twice.`);
  }
  return index;
}
