import { normalizeJson, splitJsonContainer, getJsonValueText } from './json';

type PathTree = Map<string, PathTree | string>;

/**
 * Returns `json` as Doris prints a VARIANT, which stores one subcolumn for each path: keys are sorted
 * and split at dots, nulls and empty containers are absent, and booleans are 1 and 0.
 */
export function normalizeVariant(json: string): string {
  const document = normalizeJson(json);
  if (document[0] !== '{') return getJsonValueText(document) ?? '{}';
  const root: PathTree = new Map();
  addMembers(root, document);
  return formatTree(root);
}

function addMembers(root: PathTree, object: string, prefix: string[] = []): void {
  const members = splitJsonContainer(object);
  for (let index = 0; index < members.length; index += 2) {
    const path = [...prefix, ...(JSON.parse(members[index]) as string).split('.')];
    const value = members[index + 1];
    if (value[0] === '{') addMembers(root, value, path);
    else if (value !== 'null' && value !== '[]') setLeaf(root, path, value);
  }
}

function setLeaf(tree: PathTree, [key, ...rest]: string[], value: string): void {
  if (rest.length === 0) {
    tree.set(key, value === 'true' || value === 'false' ? String(getJsonValueText(value)) : value);
    return;
  }
  const child = tree.get(key);
  const subtree: PathTree = child instanceof Map ? child : new Map();
  tree.set(key, subtree);
  setLeaf(subtree, rest, value);
}

function formatTree(tree: PathTree | string): string {
  if (typeof tree === 'string') return tree;
  const members = [...tree].sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([key, value]) => `${JSON.stringify(key)}:${formatTree(value)}`)}}`;
}
