import { groupBy } from '../../../common/group-by';
import { log } from '../../../common/log';
import type { Capabilities } from '../../../doris/capabilities';
import { quoteName } from '../../../doris/names';
import { decodeJsonKey, JsonDialect, JsonSample, parseJsonSample } from '../../../s3/json-sample';
import { LINE_PROPERTIES } from './file-sampler';
import {
  createFileError,
  decodeDelimiter,
  FilePlan,
  FormatPlanner,
  Layout,
  RowRule,
  Validation,
} from './format-planner';
import { createKeyCaseRule, createUnmatchedRowRule, INVALID_JSON_RULE } from './json-rules';
import {
  assertNoRenamedColumn,
  canPairByName,
  deduplicateNames,
  includesName,
  StatementColumns,
} from './statement-columns';

/** Returns a column that the statement reads from `S3()` and that is not in `names`, if any. */
export type UnknownColumnFinder = (names: string[]) => Promise<string | undefined>;

/**
 * `S3()` infers its columns from the first row, and from 3.1 reads a key with upper-case letters as
 * NULL. In those cases, `jsonpaths` lists each key that the statement reads, as in the file.
 */
export class JsonPlanner implements FormatPlanner<JsonSample> {
  readonly sessionDefaults = {};
  private readonly dialect: JsonDialect;
  /** With these columns, Doris resolved every name in the statement. */
  private requiredNames: string[] | undefined;

  constructor(
    private readonly capabilities: Capabilities,
    private readonly statement: StatementColumns,
    private readonly options: Record<string, string | undefined>,
    private readonly findUnknownColumn: UnknownColumnFinder,
  ) {
    const isByLine = /^true$/i.test(options.read_json_by_line ?? '');
    this.dialect = {
      lineDelimiter: isByLine ? decodeDelimiter(options.line_delimiter || '\n') : undefined,
      rootKeys: splitJsonPath(options.json_root ?? ''),
    };
  }

  parseSample(text: string, isComplete: boolean): JsonSample | undefined {
    return parseJsonSample(text, isComplete, this.dialect);
  }

  isEmpty(sample: JsonSample): boolean {
    return sample.isEmpty;
  }

  isValid(sample: JsonSample): boolean {
    return !sample.hasInvalidDocument;
  }

  async planFiles(samples: JsonSample[], layout: Layout) {
    if (samples.some((sample) => sample.hasConcatenatedDocuments)) {
      throw createFileError(
        'It has JSON documents that no line break separates, or options.read_json_by_line is not ' +
          '"true". Doris would read only the first of them.',
      );
    }
    if (this.options.jsonpaths) {
      const plan = {
        ...planUserPaths(this.options.jsonpaths),
        validation: this.createValidation([]),
      };
      return { plans: samples.map(() => plan), layout };
    }

    const sampledKeys = samples.flatMap(({ keyLists }) => keyLists.flat());
    const rawKeys = new Map(
      [...new Set([...(layout.jsonKeys ?? []), ...sampledKeys])].map((key) => [foldKey(key), key]),
    );
    const knownNames = [...rawKeys.values()].map(decodeJsonKey);
    const names = await this.addUnsampledNames(this.chooseNames(samples, layout, knownNames));
    const jsonKeys = names.flatMap((name) => rawKeys.get(name.toLowerCase()) ?? []);
    if (jsonKeys.length === 0 && names.length > 0) {
      throw createFileError(
        `Its first rows have none of the keys that the statement reads, such as ` +
          `${JSON.stringify(names[0])}. Check options.json_root.`,
      );
    }
    const defaultKeys = names.map((name) => rawKeys.get(name.toLowerCase()) ?? encodeKey(name));
    const caseRules = names
      .filter((name) => !rawKeys.has(name.toLowerCase()) && encodeKey(name) === name)
      .map(createKeyCaseRule);
    const plans = samples.map((sample) => this.planFile(sample, names, defaultKeys, caseRules));
    return { plans, layout: { jsonKeys } };
  }

  /** Returns the columns that the statement can read, in the order in which a `*` expands. */
  private chooseNames(samples: JsonSample[], layout: Layout, knownNames: string[]): string[] {
    const { hasStar, starTargets } = this.statement;
    const referencedNames = knownNames.filter(
      (name) => this.statement.findIdentifier(name) !== undefined,
    );
    if (!hasStar) return referencedNames;
    const firstRow = (samples[0].keyLists[0] ?? []).map(decodeJsonKey);
    const referenceNames = this.statement.chooseReferenceNames(
      layout.jsonKeys?.map(decodeJsonKey),
      firstRow,
    );
    if (!starTargets) return deduplicateNames([...referenceNames, ...referencedNames]);
    if ([referenceNames, knownNames].some((names) => canPairByName(names, starTargets))) {
      return starTargets;
    }
    // The keys map to the target's columns by position.
    const names = deduplicateNames([...referenceNames, ...knownNames]).slice(
      0,
      Math.max(referenceNames.length, starTargets.length),
    );
    for (const { keyLists } of samples) {
      assertNoRenamedColumn(keyLists.flat().map(decodeJsonKey), names, []);
    }
    return names;
  }

  /** Doris resolves the statement's names, which may also be aliases or columns of other tables. */
  private async addUnsampledNames(names: string[]): Promise<string[]> {
    if (this.requiredNames === undefined) {
      const unsampledNames: string[] = [];
      for (let column; (column = await this.findUnknownColumn([...names, ...unsampledNames])); ) {
        const name = this.statement.findIdentifier(column);
        if (name === undefined || includesName([...names, ...unsampledNames], name)) break;
        unsampledNames.push(name);
      }
      if (unsampledNames.length > 0) {
        log.warn(
          { keys: unsampledNames },
          'spec.sql reads JSON keys that the first rows do not have',
        );
      }
      this.requiredNames = [...names, ...unsampledNames].filter((name) =>
        this.statement.findIdentifier(name),
      );
    }
    return deduplicateNames([...names, ...this.requiredNames]);
  }

  private planFile(
    { keyLists }: JsonSample,
    names: string[],
    defaultKeys: string[],
    caseRules: RowRule[],
  ): FilePlan {
    const fileKeys = groupBy([...new Set(keyLists.flat())], foldKey);
    const keys = names.map((name, index) => {
      const [key = defaultKeys[index], other] = fileKeys.get(name.toLowerCase()) ?? [];
      if (other === undefined) return key;
      throw createFileError(
        `It has both the keys "${key}" and "${other}", which are one column in Doris.`,
      );
    });
    // Doris drops a row that matches none of the paths, so add one path for each such key list.
    const extraKeys = deduplicateNames(
      keyLists.flatMap((list) => (keys.some((key) => list.includes(key)) ? [] : list.slice(0, 1))),
    ).filter(canBeJsonPath);
    const isInferable =
      extraKeys.length === 0 &&
      keys.every((key) => keyLists[0]?.includes(key) && decodeJsonKey(key) === foldKey(key));
    const toSelectItems = (columns: string[]) =>
      names.map((name, index) => `${quoteName(columns[index])} AS ${quoteName(name)}`);
    const scannedKeys = [...keys, ...extraKeys];
    const mayDropRows = !(isInferable && this.capabilities.s3KeepsUnmatchedRows);
    const validation = this.createValidation([
      ...caseRules,
      ...(mayDropRows && scannedKeys.length > 0
        ? [createUnmatchedRowRule(scannedKeys, names)]
        : []),
    ]);
    if (isInferable) {
      return { properties: {}, selectItems: toSelectItems(keys.map(decodeJsonKey)), validation };
    }

    const invalidKey = keys.find((key) => !canBeJsonPath(key));
    if (invalidKey !== undefined) {
      throw createFileError(
        `Doris needs jsonpaths to read it, but a path cannot contain the key "${invalidKey}".`,
      );
    }
    // From 2.0, Doris compares a path with the undecoded key.
    const paths = scannedKeys.map((key) =>
      this.capabilities.s3RawJsonKeys ? key : decodeJsonKey(key),
    );
    const jsonpaths = JSON.stringify(paths.map((key) => `$."${key.replaceAll('\\', '\\\\')}"`));
    return {
      properties: { jsonpaths },
      selectItems: toSelectItems(paths),
      filter: buildPruningGuard(paths),
      validation,
    };
  }

  /** `keyRules` apply only if each line is a row. */
  private createValidation(keyRules: RowRule[]): Validation | undefined {
    if (this.dialect.lineDelimiter === undefined || !this.capabilities.s3CsvSchema)
      return undefined;
    const isLineRow =
      this.dialect.rootKeys.length === 0 && !/^true$/i.test(this.options.strip_outer_array ?? '');
    const rules = [INVALID_JSON_RULE, ...(isLineRow ? keyRules : [])];
    return { properties: { ...LINE_PROPERTIES, csv_schema: 'c1:string' }, rules };
  }
}

const foldKey = (rawKey: string) => decodeJsonKey(rawKey).toLowerCase();
const encodeKey = (name: string) => JSON.stringify(name).slice(1, -1);
const canBeJsonPath = (rawKey: string) => /^[^"[\]]+$/.test(rawKey);

/** Returns the keys of a path such as `$.a."b.c"[0]`. */
function splitJsonPath(path: string): string[] {
  return [...path.matchAll(/\.(?:"([^"]*)"|([^.[]+))/g)].map((match) => match[1] ?? match[2]);
}

/** Each path in `jsonpaths` produces a column that is named after its last key. */
function planUserPaths(jsonpaths: string): FilePlan {
  const paths = [...jsonpaths.matchAll(/"(?:[^"\\]|\\.)*"/g)].map(([literal]) =>
    decodeJsonKey(literal.slice(1, -1)),
  );
  const names = paths.flatMap((path) => splitJsonPath(path).slice(-1));
  const filter = names.length > 0 ? buildPruningGuard(names) : undefined;
  return { properties: {}, selectItems: ['*'], filter };
}

/**
 * Returns a condition that is always true and reads all `columns`. Doris pairs paths and columns by
 * index after it has pruned the unused columns, which would assign wrong values to the others.
 */
function buildPruningGuard(columns: string[]): string {
  return `coalesce(${columns.map((name) => `length(${quoteName(name)})`).join(', ')}, 0) >= 0`;
}
