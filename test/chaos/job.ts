import assert from 'assert';
import { randomBytes } from 'crypto';
import { setTimeout as sleep } from 'timers/promises';
import { ignoreReasons } from '../../src/controller/kubernetes/api-error';
import { waitUntil } from '../support/wait-until';
import { expectSameRows } from '../support/same-rows';
import { TcpProxy } from '../support/tcp-proxy';
import { repeatUntilStopped } from '../support/workload';
import type { SourceFixture, Random } from './source-fixtures';
import type { ChaosEnvironment } from './environment';

/** Exceeds a load's timeout plus the maximum back-off, on a busy machine. */
const RECOVERY_TIMEOUT_MS = 300_000;
const WRITE_INTERVAL_MS = 100;
const SOURCE_LATENCY_MS = 50;
const SOURCE_LATENCY_DURATION_MS = 40_000;
const COMPARISON_INTERVAL_MS = 400;

export const generatePassword = () => `planted/${randomBytes(6).toString('hex')}@+`;

/** A StreamingJob with a dedicated source, Doris database, Doris user and set of proxies. */
export class ChaosJob {
  readonly proxies = {} as Record<'source' | 'sql' | 'frontend' | 'backend', TcpProxy>;
  private secrets: Record<string, string> = {};
  private writes: ReturnType<typeof repeatUntilStopped> | undefined;
  private mayBeInSnapshot = false;
  private lastResync: string | undefined;

  constructor(
    readonly environment: ChaosEnvironment,
    readonly name: string,
    readonly fixture: SourceFixture,
    private readonly random: Random,
  ) {}

  /** Creates the resources that outlive the StreamingJob: its Doris user, Secret and proxies. */
  async prepare(): Promise<void> {
    const { name, fixture, proxies } = this;
    const { doris, sql } = this.environment;
    const password = generatePassword();
    await sql.query(`CREATE USER '${name}' IDENTIFIED BY '${password}'`);
    proxies.source = fixture.proxy;
    proxies.sql = await TcpProxy.create(doris.queryPort);
    proxies.frontend = await TcpProxy.create(doris.httpPort);
    proxies.backend = await TcpProxy.create(doris.backendPort);
    await this.setSecrets({ ...fixture.secrets, doris: password });
  }

  /** Applies the StreamingJob. Its source has added latency at first, to prolong the snapshot. */
  async create(): Promise<void> {
    const { name, fixture, proxies } = this;
    const { doris, sql, ns } = this.environment;
    await sql.query(`CREATE DATABASE ${name}`);
    if (fixture.commitDelay)
      await doris.control.delayCommits(name, fixture.commitDelay, this.random(2 ** 31));
    await sql.query(
      `GRANT SELECT_PRIV, LOAD_PRIV, ALTER_PRIV, CREATE_PRIV, DROP_PRIV ON ${name}.* TO '${name}'`,
    );
    if (fixture.mode !== 'mirror') {
      await sql.query(`CREATE TABLE ${name}.${fixture.table} (id INT, n INT) DUPLICATE KEY(id)
        DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`);
    }
    await waitUntil(fixture.insertInitialRows);
    this.mayBeInSnapshot = fixture.database !== undefined;
    if (this.mayBeInSnapshot) proxies.source.latencyMs = SOURCE_LATENCY_MS;
    setTimeout(() => (proxies.source.latencyMs = 0), SOURCE_LATENCY_DURATION_MS).unref();
    this.lastResync = undefined;
    const spec = {
      ...fixture.spec,
      properties: { maxInterval: 1, ...(fixture.database && { flushInterval: 0.3 }) },
      target: {
        url: proxies.frontend.url,
        backendUrls: [proxies.backend.url],
        queryPort: proxies.sql.port,
        user: name,
        passwordSecretRef: { name: 'logins', key: 'doris' },
        database: name,
        ...(fixture.mode === 'mirror' && { tableCreateProperties: { replication_num: '1' } }),
      },
    };
    // The shared helpers use the Secret name `logins` for all jobs.
    const ownSpec = JSON.parse(JSON.stringify(spec).replaceAll('"logins"', `"${name}"`));
    await waitUntil(() => ns.createJob(name, ownSpec).catch(ignoreReasons('AlreadyExists')));
  }

  /** Deletes the StreamingJob and its Doris database. */
  async delete(): Promise<void> {
    const { sql, ns } = this.environment;
    await waitUntil(() => ns.deleteJob(this.name));
    await this.waitUntil(() => ns.waitForDeletion(this.name));
    await sql.query(`DROP DATABASE ${this.name}`);
  }

  async isInFirstSnapshot(): Promise<boolean> {
    const { snapshot, currentOffset } = await this.getStatus();
    return (this.mayBeInSnapshot &&= snapshot !== undefined || currentOffset === undefined);
  }

  async setSecrets(changed: Record<string, string>): Promise<void> {
    for (const value of Object.values(changed)) this.environment.secretValues.add(value);
    this.secrets = { ...this.secrets, ...changed };
    await waitUntil(() => this.environment.ns.setSecret(this.name, this.secrets));
  }

  /** A write may fail during a server restart. The expected rows are read from the source. */
  startWrites(): void {
    const writeRandomChange = () => this.fixture.write(this.random).catch(() => undefined);
    this.writes ??= repeatUntilStopped(writeRandomChange, WRITE_INTERVAL_MS);
  }

  get hasActiveWrites(): boolean {
    return this.writes !== undefined;
  }

  async stopWrites(): Promise<void> {
    await this.writes?.stop();
    this.writes = undefined;
  }

  /** Stops the writes, and waits until Doris contains each expected row once, and no other. */
  async compareRows(): Promise<number> {
    await this.stopWrites();
    this.proxies.source.latencyMs = 0;
    this.mayBeInSnapshot = false;
    const queryTarget = (columns: string, table = this.fixture.table) =>
      this.environment.sql.query(`SELECT ${columns} FROM ${this.name}.${table}`);
    const tables = Object.entries(
      await this.waitUntil(() => this.fixture.getExpectedRows(queryTarget)),
    );
    await this.waitUntil(async () => {
      await sleep(COMPARISON_INTERVAL_MS);
      for (const [table, rows] of tables)
        expectSameRows(await queryTarget('*', table), rows, table);
    });
    // A repair would have hidden the lost or wrong row from the comparison above.
    assert.equal((await this.getStatus()).drift?.lastDetection?.message, undefined);
    return tables.reduce((sum, [, rows]) => sum + rows.length, 0);
  }

  waitUntil<T>(attempt: () => T | Promise<T>): Promise<T> {
    return waitUntil(attempt, RECOVERY_TIMEOUT_MS);
  }

  waitForReason(reason: string) {
    return this.waitUntil(() => this.environment.ns.waitForReason(this.name, reason));
  }

  /** Waits until the job has completed a load and has handled the last resync request. */
  waitForFirstLoad(): Promise<void> {
    return this.waitUntil(async () => {
      const { succeedTaskCount, checkpoint } = await this.getStatus();
      assert(succeedTaskCount, 'The job has not completed a load');
      assert.equal(checkpoint.progress.lastHandledResync, this.lastResync);
    });
  }

  async getStatus() {
    return (await waitUntil(() => this.environment.ns.getJob(this.name))).status ?? {};
  }

  /** Sets `annotation` to a new, unique value. */
  async setRequestAnnotation(annotation: 'retry' | 'resync'): Promise<void> {
    const { ns } = this.environment;
    const value = String(Date.now());
    if (annotation === 'resync') this.lastResync = value;
    await waitUntil(async () => {
      const { annotations } = (await ns.getJob(this.name)).metadata;
      await ns.editJob(this.name, {
        '/metadata/annotations': { ...annotations, [`doris-streaming.dev/${annotation}`]: value },
      });
    });
  }

  /** The retry request skips the back-off, which grows with each crash. */
  async killWorker(): Promise<void> {
    this.findWorker()?.running.process.kill('SIGKILL');
    await this.setRequestAnnotation('retry');
  }

  /** Returns the job's current and deleted pods, oldest first. */
  listPods() {
    return [...this.environment.kubelet.pods].filter(([pod]) => pod.startsWith(this.name));
  }

  /** Returns the newest pod whose process is running. */
  findWorker() {
    const live = this.listPods().filter(([, { process }]) => process && !hasExited(process));
    const [pod, running] = live.pop() ?? [];
    return running && { pod, running };
  }

  async stop(): Promise<void> {
    await this.stopWrites();
    for (const proxy of Object.values(this.proxies)) proxy.stop();
    await this.fixture.stop();
  }
}

export const hasExited = ({ exitCode, signalCode }) => exitCode !== null || signalCode !== null;
