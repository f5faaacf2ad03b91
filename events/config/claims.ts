import * as z from 'zod';

export const claimsSchema = z.strictObject({
  quarantinesPerHour: z.int().min(0).max(1000).default(25).describe('The cap for each cluster'),
  unprotectedClasses: z
    .array(z.string().regex(/^[a-z0-9][a-z0-9.-]{0,252}$/, 'expected the name of a StorageClass'))
    .default([])
    .describe("Storage classes of scratch disks, which a namespace's protect-claims leaves out"),
  customUsers: z
    .array(z.string().regex(/^[a-z0-9-]+\.[a-z0-9.-]+$/, 'expected <plural>.<group>'))
    .default([])
    .describe('More custom resources whose spec may name a claim, as <plural>.<group>'),
  protectedLabels: z
    .array(z.string().min(1))
    .default([])
    .describe('More labels that protect a claim, as <key> or <key>=<value>'),
  ownerKinds: z
    .array(z.string().min(1))
    .default([])
    .describe(
      "Operators' kinds whose StatefulSets' claims may be collected, as <Kind> or <Kind>.<group>",
    ),
  prices: z
    .record(z.string(), z.number().min(0))
    .default({})
    .describe('USD per GiB and month, by storage class, or by snapshot/<VolumeSnapshotClass>'),
  region: z
    .string()
    .min(1)
    .default('us-east-1')
    .describe('Whose EBS prices apply where neither a volume nor a node names a region'),
  ownerLabels: z
    .array(z.string().min(1))
    .default(['team', 'owner'])
    .describe('The labels that say whose an object or a namespace is. The first found counts.'),
});
