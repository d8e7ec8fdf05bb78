import { DorisError } from '../errors';
import { CLUSTER_TIME_ZONE, getOffsetMinutes } from '../time-zone';
import type { Release, Version } from '../version';

type Setting = string | number | boolean;

/** The variables that each release adds, with their defaults. Most have no effect here. */
const VARIABLES_BY_RELEASE: Partial<Record<Release, Record<string, Setting>>> = {
  '1.1': {
    autocommit: true,
    batch_size: 4064,
    character_set_client: 'utf8',
    character_set_connection: 'utf8',
    character_set_results: 'utf8',
    enable_insert_strict: true,
    enable_partition_cache: false,
    enable_profile: false,
    enable_sql_cache: false,
    exec_mem_limit: 2147483648,
    insert_visible_timeout_ms: 10000,
    interactive_timeout: 3600,
    max_allowed_packet: 1048576,
    net_read_timeout: 60,
    net_write_timeout: 60,
    parallel_fragment_exec_instance_num: 1,
    query_timeout: 300,
    send_batch_parallelism: 1,
    show_hidden_columns: false,
    sql_mode: '',
    sql_select_limit: 2 ** 63,
    time_zone: CLUSTER_TIME_ZONE,
    wait_timeout: 28800,
  },
  '1.2': {
    default_order_by_limit: -1,
    skip_delete_bitmap: false,
    skip_delete_sign: false,
  },
  '2.0': {
    dry_run_query: false,
    file_split_size: 0,
    enable_nereids_planner: true,
    enable_unicode_name_support: false,
    enable_unique_key_partial_update: false,
    insert_timeout: 14400,
    parallel_pipeline_task_num: 0,
    workload_group: '',
  },
  '2.1': {
    group_commit: 'off_mode',
    insert_max_filter_ratio: 1,
    keep_carriage_return: false,
    sql_dialect: 'doris',
  },
  '4.0': { enable_insert_value_auto_cast: true, enable_strict_cast: false },
};

const READ_ONLY = ['version', 'version_comment', 'lower_case_table_names'];
const BOOLEANS: Record<string, boolean> = {
  true: true,
  on: true,
  1: true,
  false: false,
  off: false,
  0: false,
};

export class Variables {
  private readonly defaults: Map<string, Setting>;
  private readonly overrides = new Map<string, Setting>();

  constructor(version: Version, { lowerCaseNames = false, sqlMode = '' } = {}) {
    const supported = Object.entries(VARIABLES_BY_RELEASE).filter(([release]) =>
      version.isAtLeast(release as Release),
    );
    this.defaults = new Map(supported.flatMap(([, variables]) => Object.entries(variables)));
    this.defaults.set('version', '5.7.99').set('version_comment', version.comment);
    this.defaults.set('lower_case_table_names', Number(lowerCaseNames)).set('sql_mode', sqlMode);
  }

  /** Creates the variables of a new session, which start with the current global values. */
  createSessionCopy(version: Version): Variables {
    const copy = new Variables(version);
    for (const name of this.names) copy.defaults.set(name, this.get(name));
    return copy;
  }

  /** The LIMIT of a top-level query that has none, or undefined if there is no limit. */
  getDefaultLimit(isOrdered: boolean): number | undefined {
    const limits = ['sql_select_limit', ...(isOrdered ? ['default_order_by_limit'] : [])]
      .filter((name) => this.defaults.has(name))
      .map((name) => this.getNumber(name))
      .filter((limit) => limit >= 0 && limit < 2 ** 63);
    return limits.length > 0 ? Math.min(...limits) : undefined;
  }

  get names(): string[] {
    return [...this.defaults.keys()].sort();
  }

  get(name: string): Setting {
    const value = this.overrides.get(name) ?? this.defaults.get(name);
    if (value === undefined) throw new DorisError(`Unknown system variable '${name}'`, 1193);
    return value;
  }

  getNumber(name: string): number {
    return Number(this.get(name));
  }

  /** Returns the variable's value, or `fallback` if this version does not have the variable. */
  getFlag(name: string, fallback = false): boolean {
    return this.defaults.has(name) ? this.get(name) === true : fallback;
  }

  get timeZone(): string {
    return String(this.get('time_zone'));
  }

  /** Restores the default if `text` is undefined. */
  set(name: string, text?: string): void {
    const current = this.get(name);
    if (READ_ONLY.includes(name))
      throw new DorisError(`Variable '${name}' is a read only variable`, 1238);
    if (text === undefined) return void this.overrides.delete(name);
    let value: Setting | undefined = text;
    if (typeof current === 'boolean') value = BOOLEANS[text.toLowerCase()];
    if (typeof current === 'number') {
      const pattern = name === 'insert_max_filter_ratio' ? /^\d*\.?\d+$/ : /^-?\d+$/;
      value = pattern.test(text) ? Number(text) : undefined;
    }
    if (value === undefined)
      throw new DorisError(`Variable '${name}' can't be set to the value of '${text}'`, 1231);
    if (name === 'time_zone') getOffsetMinutes(text);
    this.overrides.set(name, value);
  }
}
