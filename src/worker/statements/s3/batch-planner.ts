import type { JobSpec } from '../../../api/spec';
import { forEachConcurrently } from '../../../common/async';
import { describeError, StallError } from '../../../common/errors';
import { groupBy } from '../../../common/group-by';
import type { Doris } from '../../../doris/doris';
import { quoteName } from '../../../doris/names';
import type { DorisTable } from '../../../doris/tables';
import type { Bucket, S3File } from '../../../s3/bucket';
import type { JobStatement } from '../job-statement';
import type { S3Function } from './s3-function';
import {
  getMaxFilterRatio,
  createInsertSessionOptions,
  toLowerCaseKeys,
} from '../../../doris/insert-session';
import { CsvPlanner, HEADER_LINE_COUNTS } from './csv-planner';
import { FileSampler, SampledFile } from './file-sampler';
import type { FilePlan, FormatPlanner, Layout } from './format-planner';
import { JsonPlanner } from './json-planner';
import { hasSameOrder, includesName, StatementColumns } from './statement-columns';

const SAMPLE_CONCURRENCY = 8;
/** The maximum number of `S3()` calls in one statement. Doris lists their files sequentially. */
const MAX_CALL_COUNT = 16;

export interface BatchPlan {
  /** Replaces `S3()` in the statement. Undefined if the files have no rows. */
  relation: string | undefined;
  session: Record<string, string>;
  layout: Layout | undefined;
  /** The number of invalid rows that `relation` omits. */
  skippedRowCount: number;
}

type GroupMember = SampledFile<{ rowCount: number }>;

/** Files that one call of `S3()` reads. */
interface FileGroup {
  plan: FilePlan;
  members: GroupMember[];
}

/** Plans how Doris reads the files of a batch, and validates what Doris does not. */
export class BatchPlanner {
  private readonly sampler: FileSampler;
  /** Undefined for formats that have their own schema, such as Parquet. */
  private readonly format: FormatPlanner<GroupMember['sample']> | undefined;
  private readonly partitionKeys: string[];
  private readonly columns: StatementColumns;
  private readonly session: Record<string, string>;
  /** Cached because the halves of a failed batch are planned again. */
  private readonly samples = new WeakMap<S3File, GroupMember>();

  constructor(
    private readonly doris: Doris,
    bucket: Bucket,
    private readonly s3: S3Function,
    private readonly statement: JobStatement,
    target: DorisTable,
    spec: JobSpec,
  ) {
    const { capabilities } = doris;
    const { options } = s3;
    // With the user's schema, Doris provides no partition columns.
    const keys = (!options.csv_schema && options.path_partition_keys) || '';
    this.partitionKeys = keys.split(',').flatMap((key) => key.trim() || []);
    const columns = (this.columns = new StatementColumns(statement, target, this.partitionKeys));
    const format = spec.source.s3?.format.toLowerCase() ?? '';
    if (format === 'json') {
      const findUnknownColumn = (names: string[]) => this.findUnknownColumn(names);
      this.format = new JsonPlanner(capabilities, columns, options, findUnknownColumn);
    } else if (HEADER_LINE_COUNTS[format] !== undefined) {
      this.format = new CsvPlanner(capabilities, columns, format, options, this.partitionKeys);
    }
    this.session = { ...this.format?.sessionDefaults, ...toLowerCaseKeys(spec.properties.session) };
    this.sampler = new FileSampler(doris, bucket, s3);
  }

  /** Returns undefined if `files` need more than `MAX_CALL_COUNT` calls. One file never does. */
  async planBatch(
    files: S3File[],
    previousLayout: Layout | undefined,
  ): Promise<BatchPlan | undefined> {
    const { format, session } = this;
    const defaults = { session, layout: previousLayout, skippedRowCount: 0 };
    if (!format) return { ...defaults, ...(await this.planColumnOrder(files, previousLayout)) };

    await forEachConcurrently(
      files.filter((file) => !this.samples.has(file)),
      SAMPLE_CONCURRENCY,
      async (file) => void this.samples.set(file, await this.sampler.sampleFile(file, format)),
    );
    const members = files
      .map((file) => this.samples.get(file) as GroupMember)
      .filter(({ sample, isComplete }) => !(isComplete && format.isEmpty(sample)));
    if (members.length === 0) return { ...defaults, relation: undefined };

    const samples = members.map(({ sample }) => sample);
    const { plans, layout } = await format.planFiles(samples, previousLayout ?? {});
    const groups = groupFiles(members, plans);
    if (groups.length > MAX_CALL_COUNT) return undefined;
    const isValid = ({ sample, isComplete }: GroupMember) =>
      isComplete && format.isValid(sample, layout);
    const skippedRowSettings = await this.validateRows(groups, isValid);
    const selects = await Promise.all(groups.map((group) => this.buildSelect(group)));
    return { ...defaults, ...skippedRowSettings, layout, relation: this.buildRelation(selects) };
  }

  /** Doris reads Parquet and ORC by name, but expands a `*` in the order of the batch's first file. */
  private async planColumnOrder(files: S3File[], previousLayout: Layout | undefined) {
    const call = await this.s3.buildCall(files);
    if (!this.columns.hasStar) return { relation: call };
    const fileNames = await this.s3.readColumnNames(files);
    const header =
      [this.columns.starTargets, previousLayout?.header].find(
        (names) =>
          names?.length === fileNames.length &&
          names.every((name) => includesName(fileNames, name)),
      ) ?? fileNames;
    const select = `SELECT ${header.map(quoteName).join(', ')} FROM ${call}`;
    const relation = hasSameOrder(header, fileNames) ? call : this.buildRelation([select]);
    return { relation, layout: { header } };
  }

  private async buildSelect({ plan, members }: FileGroup): Promise<string> {
    const partitionItems = plan.selectItems[0] === '*' ? [] : this.partitionKeys.map(quoteName);
    const items = [...plan.selectItems, ...partitionItems];
    const call = await this.buildCall(members, plan.properties);
    return `SELECT ${formatItems(items)} FROM ${call}${plan.filter ? ` WHERE ${plan.filter}` : ''}`;
  }

  private buildCall(members: GroupMember[], properties: FilePlan['properties']): Promise<string> {
    const files = members.map(({ file }) => file);
    return this.s3.buildCall(files, { ...properties, ...members[0].properties });
  }

  private buildRelation(selects: string[]): string {
    const alias = this.statement.parsed.call.alias === undefined ? ' `s3_rows`' : '';
    return `(${selects.join(' UNION ALL ')})${alias}`;
  }

  /** Queries Doris for the invalid row count of each file whose sample does not prove it valid. */
  private async validateRows(groups: FileGroup[], isValid: (member: GroupMember) => boolean) {
    let [rowCount, skippedRowCount, description] = [0, 0, ''];
    for (const { plan, members } of groups) {
      const { rules = [], properties = {} } = plan.validation ?? {};
      for (const { sample } of members.filter(isValid)) rowCount += sample.rowCount;
      const unvalidatedMembers = members.filter((member) => !isValid(member));
      if (unvalidatedMembers.length === 0 || rules.length === 0) continue;
      const counts = rules.map(({ violation }, index) => `count(${violation}) AS rule_${index}`);
      const call = await this.buildCall(unvalidatedMembers, properties);
      const [row] = await this.query(`SELECT count(*) AS total, ${counts.join(', ')} FROM ${call}`);
      rowCount += Number(row.total);
      for (const [index, rule] of rules.entries()) {
        const count = Number(row[`rule_${index}`]);
        if (count === 0 || (rule.nullColumns && (await this.omitsNullRow(rule.nullColumns))))
          continue;
        if (!rule.isSkippable) throw createBadRowsError(count, rowCount, rule.description);
        skippedRowCount += count;
        description = rule.description;
      }
    }
    if (skippedRowCount === 0) return undefined;
    const maxRatio = getMaxFilterRatio(this.session);
    if (skippedRowCount / rowCount > maxRatio) {
      throw createBadRowsError(skippedRowCount, rowCount, description);
    }
    if (!this.doris.capabilities.variables.has('insert_max_filter_ratio'))
      return { skippedRowCount };
    // Doris may filter only as many of the other rows as the ratio still allows.
    const remainingCount = Math.max(maxRatio * rowCount - skippedRowCount, 0);
    const ratio = (remainingCount / Math.max(rowCount - skippedRowCount, 1)).toFixed(9);
    return {
      skippedRowCount,
      session: { ...this.session, enable_insert_strict: 'false', insert_max_filter_ratio: ratio },
    };
  }

  /** Ignores other errors: the INSERT reports them with the batch's context. */
  private async findUnknownColumn(names: string[]): Promise<string | undefined> {
    return this.query(`EXPLAIN ${this.buildNullRowQuery(names)}`).then(
      () => undefined,
      (error: unknown) => /Unknown column '(.+?)' in /.exec(describeError(error))?.[1],
    );
  }

  private async omitsNullRow(names: string[]): Promise<boolean> {
    // A real row has values in its partition columns.
    if (this.partitionKeys.length > 0) return false;
    return (await this.query(this.buildNullRowQuery(names))).length === 0;
  }

  /** Returns the user's query over one row that is NULL in each of `names`. */
  private buildNullRowQuery(names: string[]): string {
    const items = [...names, ...this.partitionKeys].map(
      (name) => `CAST(NULL AS string) AS ${quoteName(name)}`,
    );
    const relation = this.buildRelation([`SELECT ${formatItems(items)}`]);
    return this.statement.getText(this.statement.parsed.query, relation);
  }

  private query(sql: string) {
    const { capabilities } = this.doris;
    const options = createInsertSessionOptions(
      capabilities,
      this.statement.defaultDatabase,
      this.session,
    );
    return this.doris.queryInSession(sql, options);
  }
}

/** A statement such as `SELECT count(*)` reads no column. */
const formatItems = (items: string[]) => items.join(', ') || '1 AS `s3_placeholder`';

function groupFiles(members: GroupMember[], plans: FilePlan[]): FileGroup[] {
  const planned = members.map((member, index) => ({ member, plan: plans[index] }));
  const groups = groupBy(planned, ({ member, plan }) => JSON.stringify([plan, member.properties]));
  return [...groups.values()].map((group) => ({
    plan: group[0].plan,
    members: group.map(({ member }) => member),
  }));
}

function createBadRowsError(
  invalidRowCount: number,
  rowCount: number,
  description: string,
): StallError {
  return new StallError('BadRows', `${invalidRowCount} of ${rowCount} rows have ${description}`);
}
