import { ChildProcess, spawn } from 'child_process';
import { once } from 'events';
import { mkdtempSync, rmSync, writeFileSync } from 'fs';
import { tmpdir } from 'os';
import { join } from 'path';
import { afterAll } from 'vitest';

const tempDirectory = mkdtempSync(join(tmpdir(), 'streamingjob-cli-'));
afterAll(() => rmSync(tempDirectory, { recursive: true, force: true }));

/** Returns a path in a new directory. Without `content`, the file is not created. */
export function createTempFile(content?: string | Buffer): string {
  const file = join(mkdtempSync(join(tempDirectory, 'case-')), 'file');
  if (content !== undefined) writeFileSync(file, content);
  return file;
}

export const MANIFEST = `apiVersion: doris-streaming.dev/v1alpha1
kind: StreamingJob
metadata:
  name: shop
  annotations: {doris-streaming.dev/resync: 1}
spec:
  suspend: false
  properties:
    maxInterval: 5
  source:
    postgres:
      jdbcUrl: jdbc:postgresql://db.invalid:5432/shop
      user: cdc
      passwordSecretRef: {name: shop, key: source}
      database: shop
      schema: public
      offset: initial
      sslMode: disable
  target:
    url: http://doris.invalid:8030
    user: root
    database: ods
    tls: {ca: {configMapKeyRef: {name: ca, key: ca.crt}}}
    tableCreateProperties: {replication_num: "1"}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData:
  source: hunter2
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ca}
data:
  ca.crt: |
    PEM
`;

const running = new Set<ChildProcess>();
afterAll(() => running.forEach((child) => child.kill('SIGKILL')));

/** Starts the built program. */
export function startStreamingjob(args: string[], { input = '', env = {} } = {}) {
  const child = spawn(process.execPath, ['dist/streamingjob.js', ...args], {
    env: { ...process.env, ...env },
  });
  running.add(child);
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  child.stdin.end(input);
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (child.kill(signal), exited);
  return { stdout: () => output.stdout, exited, stop };
}

/** Runs the built program until it exits. */
export const runStreamingjob = (...args: Parameters<typeof startStreamingjob>) =>
  startStreamingjob(...args).exited;
