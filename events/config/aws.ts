import * as z from 'zod';
import { severities } from '../reasons/reason.ts';

/** Where a stack goes. */
export const environmentShape = {
  account: z
    .string('expected twelve digits, in quotes')
    .regex(/^\d{12}$/, 'expected twelve digits')
    .optional(),
  region: z
    .string()
    .regex(/^[a-z]{2,4}(?:-[a-z]+)+-\d+$/, 'expected a region such as eu-west-1')
    .optional(),
};

function ids(prefix: string, most: number): z.ZodArray<z.ZodString> {
  const id = z.string().regex(new RegExp(`^${prefix}-[0-9a-f]{8,17}$`), `expected ${prefix}-…`);
  return z.array(id).min(1).max(most);
}

const networkSchema = z.strictObject({
  ...environmentShape,
  subnetIds: ids('subnet', 16),
  securityGroupIds: ids('sg', 5),
});

const secretName = z
  .string()
  .regex(
    /^(?:arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:)?[\w/+=.@-]+$/,
    'expected the name or ARN of a secret that holds the URL, not the URL itself',
  );

/** What AWS allows in a tag. It has no wildcard and no variable, so it is safe in a policy. */
const tagPattern = /^[\p{L}\p{N} _.:/=+@-]*$/u;
const tagText = z
  .string('expected text; put it in quotes')
  .regex(tagPattern, 'expected an AWS tag');

const discoverSchema = z.strictObject({
  tags: z
    .record(tagText.min(1).max(128), tagText.max(256))
    .refine((tags) => Object.keys(tags).length > 0, 'name at least one tag'),
});

const notificationsSchema = z.strictObject({
  emails: z.array(z.email()).default([]),
  slackSecret: secretName.optional().describe('Holds the URL of a Slack incoming webhook'),
  webhookSecret: secretName.optional().describe('Holds an HTTPS URL that takes JSON'),
  severity: z.enum(severities).default('warning').describe('The mildest finding that is sent'),
  actions: z.boolean().default(false).describe('Whether actions are sent too'),
});

export const awsSchema = z.strictObject({
  ...environmentShape,
  networks: z
    .array(networkSchema)
    .default([])
    .describe('The VPC from which private endpoints are reached, at most one for each stack'),
  discover: discoverSchema.optional().describe('Serves each EKS cluster that has all these tags'),
  install: z
    .boolean()
    .default(true)
    .describe('Whether the stack applies the manifests to EKS clusters, briefly as cluster-admin'),
  audit: z
    .boolean()
    .default(true)
    .describe('Whether audit events wake the chores. Without them, changes wait for a sweep.'),
  admission: z.boolean().default(true).describe('Whether the admission webhook is deployed'),
  permissionsBoundary: z
    .string()
    .regex(
      /^(?:arn:[\w-]+:iam::(?:\d{12}|aws):policy\/)?[\w+=,.@-]+(?:\/[\w+=,.@-]+)*$/,
      'expected the name or ARN of a managed policy',
    )
    .optional()
    .describe('The managed policy, by name or ARN, that bounds every role'),
  concurrency: z
    .int()
    .min(2)
    .max(1000)
    .default(5)
    .describe('How many copies of one chore may run at once'),
  ecrRepositories: z
    .array(z.string().regex(/^arn:[^:]+:ecr:[^:]+:[^:]+:repository\/.+$/, 'expected an ECR ARN'))
    .optional()
    .describe('The ARNs, with wildcards, of the repositories that may be read (default: all)'),
  ecrPullThrough: z
    .boolean()
    .optional()
    .describe("Whether a look-up may make ECR's pull-through cache fetch an image"),
  forwardTo: z
    .string()
    .regex(/^arn:[\w-]+:events:[\w-]+:\d{12}:event-bus\/[\w./-]+$/, "expected an event bus's ARN")
    .optional()
    .describe('A central bus that also gets the findings and actions'),
  notifications: notificationsSchema
    .optional()
    .describe('Adds an SNS topic for alarms and findings'),
  logRetentionDays: z.literal([1, 3, 5, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]).default(30),
  archiveDays: z.int().min(1).max(3653).default(30).describe('How long events can be replayed'),
});
