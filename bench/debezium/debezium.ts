import { existsSync, readdirSync, readFileSync } from 'fs';
import { join } from 'path';
import { executeCommand, Sandbox } from '../../test/stack';
import { MeteredProcess } from '../metered-process';
import {
  Contender,
  createTargets,
  expectRows,
  createRunId,
  countRows,
  BenchmarkContext,
  timeLoads,
} from '../context';
import { DATABASE, HOST } from '../sources';

const JVM_DIRECTORY = '/usr/lib/jvm';
const MIN_JAVA_VERSION = 17;

/** Downloads the libraries, compiles the harness, and returns one contender per heap size. */
export async function createDebeziumContenders(
  heaps: string[],
  concurrentLoads: number,
  sandbox: Sandbox,
): Promise<Contender[]> {
  const jdk = findJdk();
  const libraries = sandbox.resolvePath('classpath');
  await executeCommand([
    ...['mvn', '--quiet', '--batch-mode', '--file', join(__dirname, 'pom.xml')],
    ...['dependency:build-classpath', `-Dmdep.outputFile=${libraries}`],
  ]);
  const classpath = ['-cp', `${sandbox.directory}:${readFileSync(libraries, 'utf8')}`];
  const harness = join(__dirname, 'Mirror.java');
  await executeCommand([
    join(jdk, 'bin/javac'),
    ...classpath,
    '-proc:none',
    '-d',
    sandbox.directory,
    harness,
  ]);
  return heaps.map((heap) => ({
    name: `Debezium, ${heap} heap`,
    prepare: (context) =>
      prepareTrial(context, [
        ...[join(jdk, 'bin/java'), ...classpath, `-Xmx${heap}`, '-XX:+UseParallelGC'],
        ...['-XX:+ExitOnOutOfMemoryError', '-Dorg.slf4j.simpleLogger.defaultLogLevel=error'],
        // The limit on idle connections that HttpURLConnection keeps for reuse.
        `-Dhttp.maxConnections=${concurrentLoads}`,
        `-Dsink.concurrentLoads=${concurrentLoads}`,
        'Mirror',
      ]),
  }));
}

/** Returns the home directory of the newest JDK among JAVA_HOME and the system's JDKs. */
function findJdk(): string {
  const installed = existsSync(JVM_DIRECTORY) ? readdirSync(JVM_DIRECTORY) : [];
  const [newest] = [
    process.env.JAVA_HOME ?? '',
    ...installed.map((name) => join(JVM_DIRECTORY, name)),
  ]
    .filter(
      (home) => home && existsSync(join(home, 'bin/javac')) && existsSync(join(home, 'release')),
    )
    .map((home) => {
      const release = readFileSync(join(home, 'release'), 'utf8');
      return { home, version: Number(/JAVA_VERSION="(\d+)/.exec(release)?.[1]) };
    })
    .sort((a, b) => b.version - a.version);
  if (newest?.version >= MIN_JAVA_VERSION) return newest.home;
  throw new Error(
    `Debezium needs a JDK of version ${MIN_JAVA_VERSION} or later: set JAVA_HOME to one`,
  );
}

async function prepareTrial(context: BenchmarkContext, java: string[]) {
  const { sink, sandbox, workload } = context;
  const id = createRunId();
  await createTargets(
    sink,
    id,
    context.source.tables.map(({ name }) => name),
  );
  const startEngine = (overrides = {}) => {
    const lines = Object.entries({ ...buildSettings(context, id), ...overrides }).map((x) =>
      x.join('='),
    );
    return new MeteredProcess([...java, sandbox.writeFile(`${id}.properties`, lines.join('\n'))]);
  };
  if (workload === 'log') {
    const first = startEngine({ 'heartbeat.interval.ms': 200 });
    let committed = false;
    await Promise.all([
      first.waitForLog(/^offset committed/).then(() => (committed = true)),
      first.waitUntil(async () => {
        // An idle binlog would delay the next heartbeat, and so the commit, by 30 seconds.
        if (context.source.dialect === 'mariadb')
          await context.source.runSql('DROP USER IF EXISTS nobody');
        return committed;
      }, 500),
    ]);
    await first.stop();
  }
  return async (rows: number) => {
    const isDone = async () => (await countRows(sink, id)) >= rows;
    const sample = await timeLoads(startEngine({ 'sink.rows': rows }), /^first record/, {
      sink,
      database: id,
      done: isDone,
    });
    expectRows('Debezium', await countRows(sink, id), rows);
    return sample;
  };
}

function buildSettings({ source, sink, sandbox, workload }: BenchmarkContext, id: string) {
  const { port, user, password } = source.server;
  // Shapes with large rows use a smaller batch size.
  const { rowFactor = 1, onlyWorkload } = source.shape;
  const batchSize = onlyWorkload ? 8192 : Math.max(Math.round(8192 * rowFactor), 64);
  const login = Buffer.from(`${sink.user}:${sink.password}`).toString('base64');
  const postgres = {
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'database.dbname': DATABASE,
    'database.sslmode': source.tls ? 'require' : 'disable',
    'plugin.name': 'pgoutput',
    'slot.name': id,
    'publication.name': id,
    'snapshot.fetch.size': batchSize,
  };
  const mariadb = {
    'connector.class': 'io.debezium.connector.mariadb.MariaDbConnector',
    'database.include.list': DATABASE,
    'database.server.id': 5400,
    'database.ssl.mode': source.tls ? 'trust' : 'disable',
    'include.schema.changes': false,
    'schema.history.internal': 'io.debezium.storage.file.history.FileSchemaHistory',
    'schema.history.internal.file.filename': sandbox.resolvePath(`${id}.history`),
  };
  return {
    name: id,
    'topic.prefix': 'bench',
    'database.hostname': HOST,
    'database.port': port,
    'database.user': user,
    'database.password': password,
    ...(source.dialect === 'postgres' ? postgres : mariadb),
    'snapshot.mode': workload === 'snapshot' ? 'initial' : 'no_data',
    'snapshot.max.threads': source.shape.snapshotParallelism ?? 1,
    'offset.storage.file.filename': sandbox.resolvePath(`${id}.offsets`),
    'offset.flush.interval.ms': 0,
    'max.batch.size': batchSize,
    'max.queue.size': 4 * batchSize,
    'poll.interval.ms': 10,
    'converter.schemas.enable': false,
    'decimal.handling.mode': 'string',
    'tombstones.on.delete': false,
    'extended.headers.enabled': false,
    'statistics.metrics.enabled': false,
    transforms: 'flatten',
    'transforms.flatten.type': 'io.debezium.transforms.ExtractNewRecordState',
    'transforms.flatten.delete.tombstone.handling.mode': 'rewrite',
    'sink.url': `http://${sink.host}:${sink.backendPort}/api/${id}`,
    'sink.authorization': `Basic ${login}`,
  };
}
