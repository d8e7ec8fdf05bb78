import fs from 'fs';
import { Database, executeCommand } from '../stack';

/** Copies the stopped server's files. The returned function restores them. Both restart it. */
export async function backUpDataDirectory(server: Database): Promise<() => Promise<void>> {
  const { dataDirectory } = server;
  const backupDirectory = `${dataDirectory}.backup`;
  await server.restart({
    whileDown: () => executeCommand(['cp', '-a', dataDirectory, backupDirectory]),
  });
  const whileDown = async () => {
    fs.rmSync(dataDirectory, { recursive: true });
    fs.renameSync(backupDirectory, dataDirectory);
  };
  return () => server.restart({ crash: true, whileDown });
}
