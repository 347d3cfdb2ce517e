import datetime
import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import experiments.models.experiments
import experiments.models.fields
import experiments.models.metrics
import experiments.models.reports
import experiments.models.traffic


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("client", "Client: public; assigns and records"),
                            ("server", "Server: also evaluates locally"),
                            ("admin", "Admin: everything"),
                        ],
                        default="client",
                        max_length=10,
                    ),
                ),
                ("prefix", models.CharField(editable=False, max_length=20)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "origins",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The sites whose pages may use this client key. Empty allows any site.",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "API key",
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Arm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.PositiveSmallIntegerField(editable=False)),
                (
                    "key",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[^\\x00-\\x1f]+\\Z", "Keep a key to one line of text."
                            )
                        ],
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "payload",
                    models.JSONField(
                        blank=True,
                        null=True,
                        validators=[experiments.models.fields.validate_payload],
                    ),
                ),
                (
                    "share",
                    models.FloatField(
                        default=1,
                        help_text="Relative weight under the fixed method.",
                        validators=[
                            experiments.models.fields.validate_positive,
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                    ),
                ),
                ("added_at", models.DateTimeField(editable=False, null=True)),
                ("retired_at", models.DateTimeField(editable=False, null=True)),
                ("retired_reason", models.TextField(blank=True, editable=False)),
            ],
            options={
                "ordering": ["index"],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                ("kind", models.CharField(max_length=30)),
                ("url", models.CharField(max_length=2000, verbose_name="URL")),
                (
                    "secret",
                    models.CharField(
                        default=experiments.models.reports.new_signing_secret,
                        editable=False,
                        max_length=100,
                    ),
                ),
                (
                    "allow_private",
                    models.BooleanField(
                        default=False,
                        help_text="Lets this channel reach your own network or this machine. Only an administrator can turn it on.",
                        verbose_name="allow private addresses",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "permissions": [
                    ("allow_private_channel", "Can let a channel reach private addresses")
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("name", experiments.models.fields.IdField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="ExclusionGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.SlugField(max_length=100, unique=True)),
                ("name", models.CharField(max_length=200)),
                (
                    "salt",
                    models.CharField(
                        default=experiments.models.fields.new_salt, editable=False, max_length=32
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="Makes it happen once.", max_length=255, unique=True
                    ),
                ),
                ("kind", models.CharField(max_length=30)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("subject", models.TextField()),
                ("content", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50, unique=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", experiments.models.fields.IdField()),
                ("other", experiments.models.fields.IdField()),
                (
                    "signed_in",
                    models.BooleanField(db_default=False, help_text="`unit` signed in as `other`."),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("unit", "other"), name="alias_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Experiment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.SlugField(max_length=100, unique=True)),
                ("name", models.CharField(max_length=200)),
                ("hypothesis", models.TextField(blank=True, max_length=10000)),
                ("description", models.TextField(blank=True, max_length=10000)),
                ("learnings", models.TextField(blank=True, max_length=10000)),
                (
                    "practical_difference",
                    models.FloatField(
                        help_text="The smallest change worth having, in the metric's own units.",
                        validators=[experiments.models.fields.validate_positive],
                    ),
                ),
                ("method", models.CharField(default="earn", max_length=30)),
                (
                    "parameters",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        validators=[experiments.models.fields.validate_payload],
                    ),
                ),
                ("alpha", models.FloatField(default=0.05)),
                ("min_days", models.FloatField(default=7)),
                (
                    "max_days",
                    models.FloatField(
                        default=56, validators=[django.core.validators.MaxValueValidator(3660)]
                    ),
                ),
                (
                    "control_share",
                    models.FloatField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0.0),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                    ),
                ),
                ("required_units", models.PositiveBigIntegerField(blank=True, null=True)),
                (
                    "cadence",
                    models.CharField(
                        choices=[("nightly", "Nightly"), ("hourly", "Hourly")],
                        default="nightly",
                        max_length=10,
                    ),
                ),
                (
                    "ask_first",
                    models.BooleanField(
                        default=False,
                        help_text="Wait for a person before serving the chosen arm to everyone.",
                    ),
                ),
                (
                    "segment_by",
                    models.JSONField(
                        blank=True,
                        default=list,
                        validators=[experiments.models.experiments.validate_segment_by],
                    ),
                ),
                (
                    "baseline",
                    models.FloatField(
                        blank=True,
                        help_text="The metric's level today.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-1000000000000000.0),
                            django.core.validators.MaxValueValidator(1000000000000000.0),
                        ],
                    ),
                ),
                ("daily_units", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "salt",
                    models.CharField(
                        default=experiments.models.fields.new_salt, editable=False, max_length=32
                    ),
                ),
                (
                    "traffic",
                    models.FloatField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(0.0),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                    ),
                ),
                (
                    "targeting",
                    models.JSONField(
                        blank=True,
                        null=True,
                        validators=[experiments.models.experiments.validate_targeting],
                    ),
                ),
                (
                    "group_share",
                    models.FloatField(
                        default=0.5,
                        validators=[
                            experiments.models.fields.validate_positive,
                            django.core.validators.MinValueValidator(0.0),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                    ),
                ),
                ("group_start", models.FloatField(default=0, editable=False)),
                (
                    "members",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="For a pool: the fixed set that is split afresh each period.",
                        validators=[experiments.models.experiments.validate_members],
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("closed", "Enrolment closed"),
                            ("concluded", "Concluded"),
                        ],
                        default="draft",
                        editable=False,
                        max_length=10,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("started_at", models.DateTimeField(editable=False, null=True)),
                ("paused_at", models.DateTimeField(editable=False, null=True)),
                ("paused_for", models.DurationField(default=datetime.timedelta, editable=False)),
                ("closed_at", models.DateTimeField(editable=False, null=True)),
                ("concluded_at", models.DateTimeField(editable=False, null=True)),
                ("archived_at", models.DateTimeField(editable=False, null=True)),
                ("simulated", models.BooleanField(default=False, editable=False)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "chosen_arm",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="experiments.arm",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="experiments",
                        to="experiments.exclusiongroup",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="experiments",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "-id"],
            },
        ),
        migrations.AddField(
            model_name="arm",
            name="experiment",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="arms",
                to="experiments.experiment",
            ),
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("actor", models.CharField(max_length=255)),
                ("kind", models.CharField(max_length=30)),
                ("text", models.TextField()),
                (
                    "changes",
                    models.JSONField(default=dict, help_text="Field name to [before, after]."),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="activities",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "activity",
                "ordering": ["-at", "-id"],
            },
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issuer", models.TextField()),
                ("subject", models.TextField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("via", models.CharField(default="email", max_length=30)),
                ("recipient", models.CharField(blank=True, max_length=254)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("not_sent", "Not sent"),
                        ],
                        db_index=True,
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("queued_at", models.DateTimeField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                (
                    "errors",
                    models.JSONField(
                        default=list, help_text="Each has `at` and `text`, oldest first."
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="deliveries",
                        to="experiments.channel",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="experiments.message",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Metric",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.SlugField(max_length=100, unique=True)),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True, max_length=10000)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("conversion", "Conversion: did it happen?"),
                            ("sum", "Sum: the total of its values"),
                            ("count", "Count: how many times"),
                            ("ratio", "Ratio: one metric divided by another"),
                        ],
                        default="conversion",
                        max_length=20,
                    ),
                ),
                ("event", models.CharField(blank=True, max_length=200)),
                (
                    "filters",
                    models.JSONField(
                        blank=True,
                        default=list,
                        validators=[experiments.models.metrics.validate_filters],
                    ),
                ),
                (
                    "window_hours",
                    models.FloatField(
                        default=24,
                        help_text="For how long a unit's observations count.",
                        validators=[
                            experiments.models.fields.validate_positive,
                            django.core.validators.MaxValueValidator(8784),
                        ],
                    ),
                ),
                (
                    "delay_hours",
                    models.FloatField(
                        default=0,
                        help_text="How long after first exposure the window opens, as for day-7 retention.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(8784),
                        ],
                    ),
                ),
                ("higher_is_better", models.BooleanField(default=True)),
                (
                    "cap_outliers",
                    models.BooleanField(
                        default=True,
                        help_text="Keeps one huge or mistyped value from choosing the winner.",
                    ),
                ),
                ("simulated", models.BooleanField(default=False, editable=False)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "denominator",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="experiments.metric",
                    ),
                ),
                (
                    "numerator",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="experiments.metric",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Guardrail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "tolerance",
                    models.FloatField(validators=[experiments.models.fields.validate_positive]),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="guardrails",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "metric",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="guardrails",
                        to="experiments.metric",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddField(
            model_name="experiment",
            name="metric",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="experiments",
                to="experiments.metric",
            ),
        ),
        migrations.AddField(
            model_name="experiment",
            name="secondary_metrics",
            field=models.ManyToManyField(
                blank=True, related_name="secondary_in", to="experiments.metric"
            ),
        ),
        migrations.CreateModel(
            name="Observation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", experiments.models.fields.IdField(null=True)),
                ("unit", experiments.models.fields.IdField()),
                ("event", experiments.models.fields.IdField()),
                ("value", models.FloatField(null=True)),
                ("occurred_us", models.BigIntegerField()),
                ("properties", models.JSONField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["unit", "event", "occurred_us", "value"], name="observation_by_unit"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("key__isnull", False)),
                        fields=("key",),
                        name="observation_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("weights", models.JSONField()),
                ("started_at", models.DateTimeField()),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="periods",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.AddField(
            model_name="experiment",
            name="period",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="experiments.period",
            ),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job", models.CharField(max_length=30)),
                ("subject", models.BigIntegerField(help_text="The id of what the job works on.")),
                ("due_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                (
                    "available_at",
                    models.DateTimeField(help_text="When the back-off or the lease ends."),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("finished_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["state", "available_at"], name="run_by_state"),
                    models.Index(fields=["job", "due_at"], name="run_by_due_time"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("job", "subject", "due_at"), name="run_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(help_text="The title of the report.", max_length=200)),
                (
                    "frequency",
                    models.CharField(
                        choices=[
                            ("daily", "Daily"),
                            ("weekly", "Weekly"),
                            ("monthly", "Monthly"),
                            ("never", "Never: alerts only"),
                        ],
                        default="weekly",
                        max_length=10,
                    ),
                ),
                (
                    "weekday",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "Monday"),
                            (2, "Tuesday"),
                            (3, "Wednesday"),
                            (4, "Thursday"),
                            (5, "Friday"),
                            (6, "Saturday"),
                            (7, "Sunday"),
                        ],
                        default=1,
                    ),
                ),
                (
                    "day_of_month",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="A shorter month uses its last day.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(31),
                        ],
                    ),
                ),
                ("time", models.TimeField(default=datetime.time(9, 0))),
                (
                    "time_zone",
                    models.CharField(
                        default=experiments.models.reports.server_zone,
                        max_length=64,
                        validators=[experiments.models.reports.validate_zone],
                    ),
                ),
                ("addresses", models.JSONField(blank=True, default=list)),
                (
                    "alerts",
                    models.BooleanField(
                        default=False,
                        help_text="Verdicts, retired arms, health problems and failed updates, as they happen. An experiment's owner gets these anyway.",
                        verbose_name="also send alerts",
                    ),
                ),
                ("paused", models.BooleanField(default=False, editable=False)),
                (
                    "active_since",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "channels",
                    models.ManyToManyField(
                        blank=True, related_name="schedules", to="experiments.channel"
                    ),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedules",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "tag",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="schedules",
                        to="experiments.tag",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "id"],
            },
        ),
        migrations.AddField(
            model_name="message",
            name="schedule",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="messages",
                to="experiments.schedule",
            ),
        ),
        migrations.CreateModel(
            name="ShareLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "token",
                    models.CharField(
                        default=experiments.models.reports.new_token, max_length=64, unique=True
                    ),
                ),
                ("label", models.CharField(blank=True, max_length=200)),
                ("created_by", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="share_links",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("taken_at", models.DateTimeField()),
                ("verdict", models.CharField(max_length=20)),
                ("verdict_text", models.TextField()),
                (
                    "reason",
                    models.TextField(help_text="What this update did to the weights, and why."),
                ),
                ("needs_decision", models.BooleanField(default=False)),
                ("unhealthy", models.BooleanField(default=False)),
                ("days", models.FloatField(default=0, help_text="Since launch, less pauses.")),
                (
                    "traffic",
                    models.FloatField(default=1, help_text="The share of units that was let in."),
                ),
                ("units", models.PositiveBigIntegerField(default=0)),
                (
                    "responders",
                    models.PositiveBigIntegerField(default=0, help_text="Units with an outcome."),
                ),
                ("seed", models.BigIntegerField()),
                (
                    "problems",
                    models.JSONField(default=list, help_text="The titles of open health problems."),
                ),
                (
                    "marks",
                    models.JSONField(
                        default=dict, help_text="The highest raw ids that were counted."
                    ),
                ),
                ("old_weights", models.JSONField()),
                ("new_weights", models.JSONField()),
                ("chance_best", models.JSONField()),
                ("means", models.JSONField()),
                ("results_json", models.JSONField()),
                ("cells", models.BinaryField()),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshots",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["taken_at", "id"],
            },
        ),
        migrations.AddField(
            model_name="experiment",
            name="snapshot",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="experiments.snapshot",
            ),
        ),
        migrations.CreateModel(
            name="Dismissal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("check_name", models.CharField(max_length=50)),
                ("note", models.TextField()),
                ("dismissed_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dismissals",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dismissals",
                        to="experiments.snapshot",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="experiment",
            name="tags",
            field=models.ManyToManyField(
                blank=True, related_name="experiments", to="experiments.tag"
            ),
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fingerprint", models.CharField(max_length=64)),
                ("marks", models.JSONField()),
                ("groups", models.BinaryField()),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tallies",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "metric",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.metric",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tester",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", models.CharField(max_length=255)),
                (
                    "arm",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.arm",
                    ),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="testers",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "ordering": ["unit"],
            },
        ),
        migrations.CreateModel(
            name="Unsubscription",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.CharField(max_length=254)),
                ("topic", models.CharField(max_length=20)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("address", "topic"), name="unsubscription_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, verbose_name="file")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("observations", "Observations"),
                            ("assignments", "Assignments"),
                            ("links", "Links between ids"),
                            ("bundle", "An exported experiment (zip)"),
                        ],
                        max_length=20,
                    ),
                ),
                ("options", models.JSONField(default=dict)),
                ("dry_run", models.BooleanField(default=False)),
                ("skip_bad_rows", models.BooleanField(default=False)),
                ("actor", models.CharField(max_length=255, verbose_name="by")),
                ("created_at", models.DateTimeField(verbose_name="started")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("checking", "Checking"),
                            ("writing", "Writing"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("updated_at", models.DateTimeField()),
                ("progress", models.FloatField(default=0)),
                ("new_rows", models.BigIntegerField(default=0)),
                ("duplicate_rows", models.BigIntegerField(default=0)),
                ("bad_rows", models.BigIntegerField(default=0)),
                ("written_rows", models.BigIntegerField(default=0)),
                (
                    "faults",
                    models.JSONField(
                        default=list, help_text="The first bad rows, as {line, cause}."
                    ),
                ),
                ("notes", models.JSONField(default=list)),
                ("message", models.TextField(blank=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.experiment",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="imports",
                        to="experiments.upload",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": ("add", "view"),
            },
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("data", models.BinaryField()),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="experiments.upload",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Conflict",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", experiments.models.fields.IdField()),
                (
                    "experiment",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("experiment", "unit"), name="conflict_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Assignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unit", experiments.models.fields.IdField()),
                ("round", models.IntegerField(default=0)),
                ("arm", models.SmallIntegerField()),
                ("period", models.IntegerField()),
                ("exposed_us", models.BigIntegerField()),
                ("attributes", models.JSONField(null=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="experiments.experiment",
                    ),
                ),
            ],
            options={
                "indexes": [
                    experiments.models.traffic.ExposureIndex(
                        fields=["experiment", "exposed_us"], name="assignment_by_time"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("experiment", "unit", "round"), name="assignment_once"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.UniqueConstraint(
                fields=("experiment", "index"), name="arm_index_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.UniqueConstraint(fields=("experiment", "key"), name="arm_key_once"),
        ),
        migrations.AddConstraint(
            model_name="identity",
            constraint=models.UniqueConstraint(fields=("issuer", "subject"), name="identity_once"),
        ),
        migrations.AddConstraint(
            model_name="guardrail",
            constraint=models.UniqueConstraint(
                fields=("experiment", "metric"), name="guardrail_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="period",
            constraint=models.UniqueConstraint(fields=("experiment", "number"), name="period_once"),
        ),
        migrations.AddIndex(
            model_name="snapshot",
            index=models.Index(fields=["experiment", "taken_at"], name="snapshot_by_time"),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(fields=("experiment", "metric"), name="tally_once"),
        ),
        migrations.AddConstraint(
            model_name="tester",
            constraint=models.UniqueConstraint(fields=("experiment", "unit"), name="tester_once"),
        ),
    ]
