import { once } from 'events';
import http from 'http';
import type { AddressInfo } from 'net';
import { expect, test } from 'vitest';
import { KubernetesClient } from '../../src/controller/kubernetes/client';
import { Informer } from '../../src/controller/kubernetes/informer';
import { ClusterConnection } from '../../src/controller/kubernetes/kubeconfig/connection';
import { waitUntil } from '../support/wait-until';

const createObject = (name, version) => ({
  metadata: { namespace: 'n', name, uid: name, resourceVersion: `${version}` },
});

const MISSED_EVENTS = [
  { type: 'MODIFIED', object: createObject('kept', 3) },
  { type: 'ADDED', object: createObject('new', 4) },
  { type: 'DELETED', object: createObject('old', 5) },
]
  .map((event) => `${JSON.stringify(event)}\n`)
  .join('');

// A real API server cannot be made to stop responding on one connection.
test.each([
  ['gets no response', () => undefined],
  ['hangs after its headers', (response) => response.flushHeaders()],
  ['has expired', (response) => response.end('{"type":"ERROR","object":{"code":410}}\n')],
  [
    'is truncated inside an event',
    (response) => response.end('{"type":"ADD', () => response.destroy()),
  ],
])('no change is missed when a watch %s', async (_fault, injectFault) => {
  let items = [createObject('old', 1), createObject('kept', 2)];
  let watchCount = 0;
  const server = http.createServer((request, response) => {
    const query = new URLSearchParams(request.url?.split('?')[1]);
    if (query.has('watch')) {
      items = [createObject('kept', 3), createObject('new', 4)];
      if (watchCount++ === 0) injectFault(response);
      else if (query.get('resourceVersion') === '2') response.write(MISSED_EVENTS);
      return;
    }
    const isFirstPage = !query.get('continue');
    const metadata = {
      resourceVersion: watchCount ? '5' : '2',
      continue: isFirstPage ? 'more' : '',
    };
    response.end(JSON.stringify({ metadata, items: [items[isFirstPage ? 0 : 1]] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const connection = new ClusterConnection({ cluster: { server: url }, user: {}, namespace: 'n' });
  const changes: string[] = [];
  const informer = new Informer(new KubernetesClient(connection), {
    paths: ['/things'],
    watchSeconds: 0.2,
    onChange: (...states) => changes.push(states.map((x) => x?.metadata.name).join('>')),
  });
  informer.start();
  try {
    await waitUntil(() => expect(changes).toEqual(['>old', '>kept', 'kept>kept', '>new', 'old>']));
  } finally {
    informer.stop();
    server.close();
  }
});
