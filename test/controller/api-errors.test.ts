import { once } from 'events';
import fs from 'fs';
import http from 'http';
import https from 'https';
import type { AddressInfo } from 'net';
import { buffer } from 'stream/consumers';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import type { ApiError } from '../../src/controller/kubernetes/api-error';
import { readCatalog } from '../../src/controller/state/catalog';
import { readHistory } from '../../src/controller/state/history';
import { createPostgresSpec } from '../api/specs';
import { Sandbox, getSharedKubernetes } from '../stack';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { Operator, startOperator } from '../support/operator';
import { createHealthyReport, SimulatedWorker } from '../support/simulated-worker';

// The operator reaches the real API server through a proxy that fails chosen requests.

interface InjectedError {
  /** Matches `METHOD URL BODY`. */
  pattern: RegExp;
  code: number;
  body: object | string;
  remainingCount: number;
}

let injectedErrors: InjectedError[] = [];
let namespace: Namespace;
let operator: Operator;
let proxy: http.Server;
let sandbox: Sandbox;
let quotaConflict: ApiError;

function injectError(pattern: RegExp, code: number, body: object | string, remainingCount = 1) {
  injectedErrors.push({ pattern, code, body, remainingCount });
}

const injectQuotaConflicts = (pattern: RegExp, count: number) =>
  injectError(pattern, quotaConflict.code, quotaConflict.status, count);

/** Admission returns the error of its own update of the quota's status, which this reproduces. */
async function provokeQuotaConflict(): Promise<ApiError> {
  const { client } = namespace;
  const quota = await client.create(namespace.getPath('resourcequotas'), {
    metadata: { name: 'q' },
  });
  const updateStatus = (pods: string) =>
    client.replace(namespace.getPath('resourcequotas', 'q', 'status'), {
      ...quota,
      status: { used: { pods } },
    });
  await updateStatus('1');
  return updateStatus('2').catch((error) => error);
}

/** Returns a kubeconfig file for the proxy. */
async function startProxy(): Promise<string> {
  const config = JSON.parse(fs.readFileSync(namespace.kubeconfig, 'utf8'));
  const [{ cluster }] = config.clusters;
  const ca = Buffer.from(cluster['certificate-authority-data'], 'base64');
  const authorization = `Bearer ${config.users[0].user.token}`;
  const agent = new https.Agent({ ca, keepAlive: true });
  proxy = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    const body = await buffer(request);
    const injected = injectedErrors.find(
      ({ pattern, remainingCount }) =>
        remainingCount > 0 && pattern.test(`${method} ${url} ${body}`),
    );
    if (injected) {
      injected.remainingCount--;
      const isText = typeof injected.body === 'string';
      response.writeHead(injected.code, {
        'content-type': isText ? 'text/plain' : 'application/json',
      });
      return response.end(isText ? injected.body : JSON.stringify(injected.body));
    }
    const options = { method, agent, headers: { ...headers, authorization } };
    const upstream = https.request(cluster.server + url, options, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    upstream.on('error', () => response.destroy()).end(body);
  });
  proxy.on('close', () => agent.destroy());
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const server = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const clusters = [{ ...config.clusters[0], cluster: { server } }];
  return sandbox.writeFile('kubeconfig', JSON.stringify({ ...config, clusters }));
}

async function startWorker(job: string): Promise<SimulatedWorker> {
  await namespace.createJob(job, createPostgresSpec());
  const pod = await waitUntil(async () => {
    const { worker } = (await namespace.getJob(job)).status;
    return namespace.client.get<object>(namespace.getPath('pods', worker.pod));
  }, 30_000);
  return new SimulatedWorker(namespace, pod, sandbox.resolvePath(job)).start();
}

beforeAll(async () => {
  sandbox = new Sandbox('api-errors');
  namespace = await Namespace.create((await getSharedKubernetes()).kubeconfig);
  quotaConflict = await provokeQuotaConflict();
  operator = await startOperator({ ...namespace, kubeconfig: await startProxy() } as Namespace);
});

afterEach(() => {
  const unused = injectedErrors.filter(({ remainingCount }) => remainingCount > 0);
  injectedErrors = [];
  expect(unused).toEqual([]);
});

afterAll(async () => {
  await operator?.stop();
  proxy?.close();
  await sandbox.stop();
});

/** More than the client's own attempts, so that its caller must retry too. */
const PERSISTENT_CONFLICT_COUNT = 6;

test('a catalog is stored despite quota conflicts', async () => {
  const worker = await startWorker('catalog');
  injectQuotaConflicts(/^POST \S+configmaps .*-catalog-/, PERSISTENT_CONFLICT_COUNT);
  await worker.host.report(createHealthyReport(1, { catalog: '{"tables":[]}' }));
  const { metadata, status } = await namespace.getJob('catalog');
  expect(await readCatalog(namespace.client, metadata, status.catalog)).toBe('{"tables":[]}');
});

test('a pod, an Event and records are created despite quota conflicts', async () => {
  injectQuotaConflicts(/^POST \S+pods /, PERSISTENT_CONFLICT_COUNT);
  injectQuotaConflicts(/^POST \S+events .*"others"/, 2);
  injectQuotaConflicts(/^POST \S+configmaps .*-history-/, 3 * PERSISTENT_CONFLICT_COUNT);
  const worker = await startWorker('others');
  const tables = [{ name: 'orders', target: 'orders', state: 'Streaming' as const }];
  await worker.host.report(createHealthyReport(1, { tables }));
  const { metadata } = await namespace.getJob('others');
  await waitUntil(async () => {
    const events = await namespace.list('events');
    expect(events.map(({ involvedObject }) => involvedObject.name)).toContain('others');
    expect((await readHistory(namespace.client, metadata)).tables).toEqual(tables);
  }, 30_000);
});

test('a 404 that is not from the API server does not supersede a worker', async () => {
  const worker = await startWorker('gateway');
  await worker.host.report(createHealthyReport(1));
  await namespace.waitForReason('gateway', 'Running');
  injectError(/^GET \S+streamingjobs\/gateway /, 404, 'default backend - 404');
  await expect(worker.host.confirmOwnership()).resolves.toBeUndefined();
});

test("a webhook's 422 is logged and retried, unlike a failed patch test", async () => {
  const message = 'admission webhook "policy" denied the request';
  injectError(/^PATCH \S+streamingjobs\/denied .*finalizers/, 422, { code: 422, message });
  await startWorker('denied');
  expect(operator.log()).toContain('denied the request');
});
