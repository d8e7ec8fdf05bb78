import fs from 'fs';
import path from 'path';
import { cacheDirectory, executeCommand } from './programs';

const copyDirectory = (from: string, to: string) =>
  executeCommand(['cp', '-R', '--sparse=always', '--reflink=auto', from, to]);

/**
 * Copies a cached data directory to `target`. On a cache miss, runs `initialise` and caches `target`.
 * Concurrent callers are safe: the template is created by an atomic rename, and the first one wins.
 */
export async function copyFromTemplate(
  name: string,
  target: string,
  initialise: () => Promise<unknown>,
) {
  const template = path.join(cacheDirectory, 'templates', name);
  if (fs.existsSync(template)) {
    await copyDirectory(template, target);
    return;
  }
  await initialise();
  fs.mkdirSync(path.dirname(template), { recursive: true });
  const temporaryDirectory = fs.mkdtempSync(`${template}.draft-`);
  try {
    await copyDirectory(target, path.join(temporaryDirectory, 'data'));
    fs.renameSync(path.join(temporaryDirectory, 'data'), template);
  } catch (error) {
    if (!fs.existsSync(template)) throw error;
  } finally {
    fs.rmSync(temporaryDirectory, { recursive: true });
  }
}
