import { createCast } from '../data/casts';
import { CsvDialect, decodeField, splitRecords } from '../data/csv';
import { parseJsonPathKeys, parseSeparator } from '../data/formats';
import { isJson, splitJsonContainer, getJsonValueText } from '../data/json';
import type { Value } from '../data/storage';
import { parseType, Type } from '../data/types';
import { DorisError, createNotModelledError } from '../errors';
import type { Version } from '../version';
import type { Session } from './session';
import { Tokens } from './tokens';

export type Properties = Map<string, string>;

export interface Relation {
  columns: { name: string; type: Type }[];
  rows: Value[][];
}

/** The result for a call that matches no file and has no `csv_schema`. */
export const NO_FILES: Relation = { columns: [createTextColumn('__dummy_col')], rows: [] };

function createTextColumn(name: string): Relation['columns'][number] {
  return { name, type: { name: 'string' } };
}

/** From 3.1, the frontend converts inferred column names to lower case. */
function inferColumns(names: string[], version: Version): Relation['columns'] {
  const lowerCase = names.map((name) => name.toLowerCase());
  const duplicate = lowerCase.find((name, index) => lowerCase.indexOf(name) < index);
  if (duplicate !== undefined)
    throw new DorisError(`Repeated lowercase column names: ${duplicate}`);
  return (version.isAtLeast('3.1') ? lowerCase : names).map(createTextColumn);
}

function decodeUtf8(file: Buffer): string {
  const text = file.toString();
  if (!Buffer.from(text).equals(file)) {
    throw new DorisError('[INTERNAL_ERROR]Only support csv data in utf8 codec');
  }
  return text;
}

/** The first file's first line defines the columns. Other lines are padded or truncated to fit. */
export function readCsv(files: Buffer[], properties: Properties, session: Session): Relation {
  const { version } = session.cluster;
  // A release ignores the properties of later releases.
  const getSupportedProperty = (release: Parameters<Version['isAtLeast']>[0], name: string) =>
    (version.isAtLeast(release) && properties.get(name)) || undefined;
  const dialect: CsvDialect = {
    version,
    separator: parseSeparator(
      properties.get('column_separator') ?? (version.isAtLeast('2.0') ? '\t' : ','),
    ),
    lineDelimiter: parseSeparator(properties.get('line_delimiter') ?? '\n'),
    enclose: getSupportedProperty('2.1', 'enclose'),
    escape: getSupportedProperty('3.1', 'escape'),
    trimDoubleQuotes: getSupportedProperty('2.0', 'trim_double_quotes')?.toLowerCase() === 'true',
  };
  const hasHeader = properties.get('format')?.toLowerCase() === 'csv_with_names';
  const skipCount = hasHeader ? 1 : Number(getSupportedProperty('2.0', 'skip_lines') ?? 0);
  const isEmptyLine = (fields: string[]) => fields.length === 1 && fields[0] === '';
  const tables = files.map((file) => splitRecords(decodeUtf8(file), dialect));

  let columns = getSupportedProperty('2.0', 'csv_schema')
    ?.split(';')
    .map((entry) => parseSchemaColumn(entry, version));
  if (!columns) {
    if (files.length === 0) return NO_FILES;
    const [first = ['']] = tables[0];
    if (isEmptyLine(first)) {
      throw new DorisError('The first line is empty, can not parse column numbers');
    }
    const names = first.map((field, index) =>
      hasHeader ? String(decodeField(field, dialect)) : `c${index + 1}`,
    );
    columns = inferColumns(names, version);
  }
  const casts = columns.map(({ type }) => createCast(type, version, session.variables.timeZone));
  const convertRecord = (fields: string[]) =>
    casts.map((cast, index) => {
      const value = index < fields.length ? decodeField(fields[index], dialect) : null;
      return value === null ? null : cast(value);
    });
  const records = tables.flatMap((table) => table.slice(skipCount));
  return { columns, rows: records.filter((fields) => !isEmptyLine(fields)).map(convertRecord) };
}

function parseSchemaColumn(entry: string, version: Version): Relation['columns'][number] {
  const [name, type = ''] = entry
    .toLowerCase()
    .split(':')
    .map((part) => part.trim());
  if (
    !/^((tiny|small|big|large)?int|float|double|string|boolean|date|datetime(\(\d\))?|decimal\(.*\))$/.test(
      type,
    )
  ) {
    throw new DorisError(`invalid csv schema: unsupported column type: ${type}`);
  }
  return { name, type: parseType(new Tokens(type), version) };
}

/** Returns the members of a JSON object by raw key, with escapes not decoded. */
function parseMembers(object: string): Map<string, string> {
  const members = new Map<string, string>();
  const texts = splitJsonContainer(object);
  for (let index = 0; index < texts.length; index += 2) {
    const key = texts[index].slice(1, -1);
    if (!members.has(key)) members.set(key, texts[index + 1]);
  }
  return members;
}

const unescapeKey = (key: string): string => JSON.parse(`"${key}"`);

/**
 * Column names come from `jsonpaths`, or else from the keys of the first object. `isColumnUsed`
 * reports which columns remain after the planner's pruning.
 */
export function readJson(
  files: Buffer[],
  properties: Properties,
  version: Version,
  isColumnUsed: (name: string) => boolean,
): Relation {
  if (files.length === 0) return NO_FILES;
  const isSet = (name: string) => properties.get(name)?.toLowerCase() === 'true';
  const stripsArray = isSet('strip_outer_array');
  const isByLine = properties.has('read_json_by_line')
    ? isSet('read_json_by_line')
    : version.isAtLeast('4.0') && !stripsArray;
  const delimiter = parseSeparator(properties.get('line_delimiter') ?? '\n');
  const documents = files.flatMap((file) =>
    isByLine ? file.toString().split(delimiter) : [file.toString()],
  );
  const getObjects = (document: string) => {
    if (stripsArray === document.startsWith('['))
      return stripsArray ? splitJsonContainer(document) : [document];
    throw new DorisError(
      stripsArray
        ? '[DATA_QUALITY_ERROR]JSON data is not an array-object, `strip_outer_array` must be FALSE.'
        : '[DATA_QUALITY_ERROR]JSON data is array-object, `strip_outer_array` must be TRUE.',
    );
  };
  // Both of Doris's parsers skip a BOM, as `trim` does.
  if (!isJson(documents[0].trim()))
    throw new DorisError('[DATA_QUALITY_ERROR]Parse json data for JsonDoc failed');
  const [firstObject] = getObjects(documents[0].trim());
  if (!firstObject) throw new DorisError('[INTERNAL_ERROR]Empty first json line');

  const jsonPaths = properties.get('jsonpaths');
  const paths = jsonPaths ? parseJsonPathKeys(jsonPaths) : undefined;
  if (jsonPaths && !paths) throw createNotModelledError('nested jsonpaths');
  const columns = inferColumns(
    paths ?? [...parseMembers(firstObject).keys()].map(unescapeKey),
    version,
  );
  const used = columns.filter(({ name }) => isColumnUsed(name));
  const scanned = used.length > 0 ? used : columns.slice(0, 1);
  // The backend pairs paths with the remaining columns by index, and from 2.0 compares raw keys.
  const comparesRawKeys = paths !== undefined && version.isAtLeast('2.0');
  const keys = paths?.slice(0, scanned.length) ?? scanned.map(({ name }) => name);

  const rows = documents
    .map((document) => document.trim())
    // A query neither counts nor reports the lines that it cannot parse.
    .filter(isJson)
    .flatMap(getObjects)
    .flatMap((object) => {
      const members = new Map(
        [...parseMembers(object)].map(([key, part]) => [
          comparesRawKeys ? key : unescapeKey(key),
          part,
        ]),
      );
      const values = keys.map((key) => members.get(key));
      const keepsEmptyRow = paths === undefined && version.isAtLeast('3.1');
      if (!keepsEmptyRow && values.every((part) => part === undefined)) return [];
      return [columns.map((column) => getJsonValueText(values[scanned.indexOf(column)] ?? 'null'))];
    });
  return { columns, rows };
}
