import { DorisError } from '../errors';

const escapeRegExp = (char: string) => char.replace(/[\\^$.*+?()[\]{}|/]/, '\\$&');

/** Returns the text before the first wildcard, which Doris uses as the listing prefix. */
export function getGlobPrefix(glob: string): string {
  return glob.split(/[*?[{\\]/, 1)[0];
}

/** Java's glob grammar, which Doris applies to the listed keys. Newer versions add `{1..9}`. */
export function compileGlob(pattern: string, supportsRanges: boolean): RegExp {
  const glob = supportsRanges ? pattern.replace(/\{[^{}]*\}/g, expandRanges) : pattern;
  const createPatternError = (reason: string) =>
    new DorisError(`${reason} in the pattern ${pattern}`);
  let source = '';
  let inGroup = false;
  for (const [token] of glob.matchAll(/\\[^]|\*\*|\[[^\]]+\]|[^]/gu)) {
    if (token === '\\' || token === '[') throw createPatternError(`Unfinished '${token}'`);
    if (token === '{' && inGroup) throw createPatternError('Cannot nest groups');
    if (token === '{' || (token === '}' && inGroup)) {
      source += inGroup ? ')' : '(?:';
      inGroup = !inGroup;
    } else if (token === ',' && inGroup) source += '|';
    else if (token === '**') source += '[^]*';
    else if (token === '*') source += '[^/]*';
    else if (token === '?') source += '[^/]';
    else if (token[0] === '[')
      source += `(?!/)${token.replace(/[\\^]/g, '\\$&').replace(/^\[!/, '[^')}`;
    else source += escapeRegExp(token[0] === '\\' ? token.slice(1) : token);
  }
  if (inGroup) throw createPatternError(`Missing '}'`);
  return new RegExp(`^${source}$`, 'u');
}

function expandRanges(group: string): string {
  return group.replace(/(?<=[{,])(\d+)\.\.(\d+)(?=[,}])/g, (_, from, to) => {
    const [low, high] = [Number(from), Number(to)].sort((a, b) => a - b);
    return Array.from({ length: high - low + 1 }, (__, index) => low + index).join(',');
  });
}
