// Tests install, failover, upgrade and uninstall on a real node. main.ts runs this in isolate.sh.
import assert from 'assert/strict';
import { setTimeout } from 'timers/promises';
import { API_VERSION, KIND, LABELS } from '../../src/api/resource';
import { executeCommand, startDoris } from '../stack';
import { waitUntil } from '../support/wait-until';
import { createDorisClient } from '../support/sql-client';
import { TAGS } from './images';
import { NODE_IP } from './network';
import { runCtr, startNode } from './node';
import { JOB_NAMESPACE, OPERATOR_NAMESPACE, Release } from './release';
import {
  getDorisDatabaseName,
  startMysqlSource,
  startPostgresSource,
  Query,
  startS3Source,
  Source,
} from './sources';

const waitForCluster = <T>(attempt: () => Promise<T>) => waitUntil(attempt, 180_000);
const logProgress = (text: string) =>
  console.log(`${process.uptime().toFixed().padStart(4)} s  ${text}`);

class Jobs {
  private step = 0;

  constructor(
    private readonly release: Release,
    private readonly sources: Source[],
    private readonly doris: Query,
  ) {}

  apply({ httpPort, queryPort, backendPort, user, password }) {
    const objects = this.sources.flatMap(({ name, secret, spec }) => {
      const target = {
        url: `http://${NODE_IP}:${httpPort}`,
        // The frontend redirects to the node's loopback address.
        backendUrls: [`http://${NODE_IP}:${backendPort}`],
        queryPort,
        user,
        passwordSecretRef: { name, key: 'doris' },
        database: getDorisDatabaseName(name),
        ...(!('sql' in spec) && { tableCreateProperties: { replication_num: '1' } }),
      };
      return [
        {
          apiVersion: 'v1',
          kind: 'Secret',
          metadata: { name },
          stringData: { ...secret, doris: password },
        },
        {
          apiVersion: API_VERSION,
          kind: KIND,
          metadata: { name },
          spec: { ...spec, target, properties: { maxInterval: 1 } },
        },
      ];
    });
    return this.release.apply(objects);
  }

  listWorkers() {
    return this.release.list(JOB_NAMESPACE, 'pods');
  }

  /** Writes to every source before, during and after `event`, then compares each with Doris. */
  async assertRecoveryFrom(description: string, event: () => Promise<unknown>) {
    logProgress(description);
    await this.changeSources();
    let isEventRunning = true;
    const writeContinuously = async () => {
      while (isEventRunning) await this.changeSources().then(() => setTimeout(250));
    };
    await Promise.all([writeContinuously(), event().finally(() => (isEventRunning = false))]);
    await this.changeSources();
    await waitForCluster(() => this.assertEqualData());
    await waitForCluster(() => this.assertReady());
    logProgress(`  Doris equals every source after ${this.step} rounds of changes`);
  }

  async assertEqualData() {
    for (const { name, readRows } of this.sources) {
      const loaded = await this.doris(
        `SELECT id, note FROM ${getDorisDatabaseName(name)}.items ORDER BY id`,
      );
      assert.deepEqual(loaded, await readRows());
    }
  }

  async assertReady() {
    const jobs = await this.release.list(JOB_NAMESPACE, 'streamingjobs');
    assert.equal(jobs.length, this.sources.length);
    for (const { metadata, status } of jobs) {
      const ready = status.conditions.find(({ type }) => type === 'Ready');
      assert.equal(ready.status, 'True', `${metadata.name}: ${ready.message}`);
      assert.ok(status.checkpoint, `${metadata.name} has no checkpoint`);
      assert.equal(metadata.generation, 1, `the spec of ${metadata.name} was rewritten`);
    }
  }

  private async changeSources() {
    this.step++;
    await Promise.all(this.sources.map((source) => source.applyChange(this.step)));
  }
}

async function runScenario(release: Release) {
  logProgress('Starting PostgreSQL, MySQL, MinIO and the Doris stand-in');
  const dorisServer = await startDoris();
  const doris = createDorisClient(dorisServer).query;
  const sources = await Promise.all([
    startPostgresSource(),
    startMysqlSource(),
    startS3Source(doris),
  ]);
  const [postgres] = sources;
  const jobs = new Jobs(release, sources, doris);
  const listReplicationObjects = () =>
    postgres.query(
      'SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication',
    );

  logProgress('helm install');
  await release.install(TAGS[0]);

  await jobs.assertRecoveryFrom('Applying the jobs', async () => {
    await jobs.apply(dorisServer);
    await waitForCluster(() => jobs.assertReady());
  });
  assert.equal((await listReplicationObjects()).length, 2);

  await jobs.assertRecoveryFrom('Deleting every worker pod', async () => {
    const deleted = (await jobs.listWorkers()).map(({ metadata }) => metadata.uid);
    await release.runKubectl(JOB_NAMESPACE, ['delete', 'pods', `--selector=${LABELS.jobUid}`]);
    await waitForCluster(async () => {
      const running = (await jobs.listWorkers()).filter(
        ({ metadata, status }) => status.phase === 'Running' && !deleted.includes(metadata.uid),
      );
      assert.equal(running.length, sources.length);
    });
  });

  await jobs.assertRecoveryFrom('Killing the leader, and a worker along with it', async () => {
    const { pod, identity } = await release.getLeader();
    const [worker] = await jobs.listWorkers();
    await killContainer(pod);
    await release.runKubectl(OPERATOR_NAMESPACE, [
      'delete',
      'pod',
      pod.metadata.name,
      '--wait=false',
    ]);
    // Only a new leader can replace it.
    await killContainer(worker);
    await waitForCluster(async () =>
      assert.notEqual((await release.getLeader()).identity, identity),
    );
  });

  await jobs.assertRecoveryFrom('helm upgrade', async () => {
    await release.upgrade(TAGS[1]);
    await waitForCluster(async () => {
      const states = (await jobs.listWorkers()).map(
        ({ spec, status }) => `${spec.containers[0].image.split(':')[1]} ${status.phase}`,
      );
      assert.deepEqual(
        states,
        sources.map(() => `${TAGS[1]} Running`),
      );
    });
  });

  logProgress('Deleting the jobs');
  await release.runKubectl(JOB_NAMESPACE, ['delete', 'streamingjobs', '--all', '--timeout=4m']);
  assert.deepEqual(await listReplicationObjects(), []);
  await waitForCluster(async () =>
    assert.deepEqual(await listNames(release, JOB_NAMESPACE, 'pods,configmaps'), [
      'kube-root-ca.crt',
    ]),
  );

  logProgress('helm uninstall');
  await release.uninstall();
  await waitForCluster(async () =>
    assert.deepEqual(await listNames(release, OPERATOR_NAMESPACE, 'pods,services,roles'), []),
  );
  await release.runKubectl(JOB_NAMESPACE, ['get', 'crd', 'streamingjobs.doris-streaming.dev']);
  await jobs.assertEqualData();
  logProgress(
    'Passed: the slot and the publication are dropped, and the data in Doris is retained',
  );
}

const killContainer = (pod) =>
  runCtr(
    'tasks',
    'kill',
    '--signal=SIGKILL',
    pod.status.containerStatuses[0].containerID.replace('containerd://', ''),
  );

const listNames = async (release: Release, namespace: string, kinds: string) =>
  (await release.list(namespace, kinds)).map(({ metadata }) => metadata.name);

async function printDiagnosis(release: Release) {
  for (const kinds of ['pods', 'events', 'streamingjobs']) {
    console.error(
      await release.runKubectl(JOB_NAMESPACE, ['get', kinds, '--all-namespaces']).catch(String),
    );
  }
  console.error(
    await executeCommand(['sh', '-c', 'tail -n 25 /var/log/pods/*/*/*.log']).catch(String),
  );
}

async function main(imageArchives: string) {
  logProgress('Starting the node');
  const release = new Release((await startNode(imageArchives)).kubeconfig);
  await runScenario(release).catch(async (error) => {
    await printDiagnosis(release);
    throw error;
  });
}

// Destroying the namespaces terminates every server.
main(process.argv[2]).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
