// Writes objects as YAML, with the comments and the style of the fields that they came from.
import { Document, isCollection, isMap, isNode, isScalar, isSeq, type Node, type YAMLMap, type YAMLSeq } from 'yaml';
import type { KubeObject } from '../../shared/model/kube.ts';
import { isWithin } from '../../shared/validation/finding.ts';
import { treeOf } from '../manifests/documents.ts';
import type { Entry } from '../manifests/entries.ts';
import { nameOf } from '../manifests/yaml.ts';
import type { Draft } from './draft.ts';

/** A field's value, and the node that holds the comment above it: its key, or in a list the value itself. */
interface FieldNodes {
  head: Node;
  value?: Node;
}

export function printObject(
  object: KubeObject,
  { piece, path: [index, ...path] }: Entry,
  movedFields: Draft['movedFields'],
): string {
  // kubectl reads YAML 1.1, in which more words need quotes.
  const document = new Document(object, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  const tree = piece.syntax === 'yaml' ? treeOf(piece, Number(index)) : undefined;
  const nodes = nodesByField(document.contents);
  for (const [field, from] of nodesByField(tree?.getIn(path, true))) {
    const to = nodes.get(destination(field, movedFields));
    if (to) copyStyle(from, to);
  }
  if (tree && path.length === 0 && destination('kind', movedFields) === 'kind') {
    document.commentBefore = tree.commentBefore;
    document.comment = tree.comment;
  }
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

function destination(field: string, movedFields: Draft['movedFields']): string {
  const [move] = movedFields
    .filter(({ from }) => from === '' || isWithin(field, from))
    .sort((a, b) => b.from.length - a.from.length);
  return move ? move.to + field.slice(move.from.length) : field;
}

function nodesByField(node: unknown, field = '', nodes = new Map<string, FieldNodes>()): Map<string, FieldNodes> {
  const add = (inner: string, head: unknown, value: unknown): void => {
    if (isNode(head)) nodes.set(inner, { head, value: isNode(value) ? value : undefined });
    nodesByField(value, inner, nodes);
  };
  if (isCollection(node) && !field.endsWith(']')) lowerFirstComment(node);
  if (isSeq(node)) for (const [index, item] of node.items.entries()) add(`${field}[${index}]`, item, item);
  if (isMap(node)) for (const { key, value } of node.items) add(`${field}${field && '.'}${nameOf(key)}`, key, value);
  return nodes;
}

/** The parser gives the comment above a first item to the collection, where it would not follow the item. */
function lowerFirstComment(collection: YAMLMap | YAMLSeq): void {
  const first: unknown = isMap(collection) ? collection.items[0]?.key : collection.items[0];
  if (!isNode(first) || !collection.commentBefore) return;
  first.commentBefore = [collection.commentBefore, first.commentBefore].filter(Boolean).join('\n');
  collection.commentBefore = undefined;
}

function copyStyle(from: FieldNodes, to: FieldNodes): void {
  to.head.commentBefore ??= from.head.commentBefore;
  if (!from.value || !to.value) return;
  to.value.commentBefore ??= from.value.commentBefore;
  to.value.comment ??= from.value.comment;
  if (isSeq(from.value) && isSeq(to.value) && !to.value.items.some(isCollection)) to.value.flow = from.value.flow;
  if (isScalar(from.value) && isScalar(to.value) && from.value.type !== 'PLAIN' && typeof to.value.value === 'string')
    to.value.type = from.value.type;
}
