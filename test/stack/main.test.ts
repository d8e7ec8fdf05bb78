import { spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import { createInterface } from 'readline';
import { Client } from 'pg';
import { expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until';
import { executeCommand } from '.';

const args = ['-r', 'esbuild-register', 'test/stack/main.ts'];

test.each(['SIGTERM', 'SIGKILL'])(
  'no server or directory outlives a stack terminated by %s',
  async (signal) => {
    const stack = spawn(process.execPath, [...args, 'postgres'], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const [line] = await once(createInterface(stack.stdout), 'line');
    const { postgres } = JSON.parse(line);
    expect(Object.keys(postgres)).toEqual(['port', 'user', 'password']);
    const connectClient = async () => {
      const client = new Client({ host: '127.0.0.1', ...postgres });
      await client.connect();
      return client;
    };
    const client = await connectClient();
    const [{ data_directory: directory }] = (await client.query('SHOW data_directory')).rows;
    await client.end();

    stack.kill(signal);
    await waitUntil(() => expect(fs.existsSync(directory)).toBe(false));
    await expect(connectClient()).rejects.toThrow(/ECONNREFUSED/);
  },
);

test('an unknown service name fails with the list of valid names', async () => {
  await expect(executeCommand([process.execPath, ...args, 'oracle'])).rejects.toThrow(
    'postgres, mariadb',
  );
});
