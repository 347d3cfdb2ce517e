"""Routes for schedules, channels, deliveries and shared links, and the pages that need no key."""

from django.urls import path

from . import channels, deliveries, public, schedules, sharing

urlpatterns = [
    path("api/v1/schedules", schedules.SchedulesView.as_view()),
    path("api/v1/schedules/<int:id>", schedules.ScheduleView.as_view()),
    path("api/v1/schedules/<int:id>/preview", schedules.PreviewView.as_view()),
    path("api/v1/schedules/<int:id>/send", schedules.SendView.as_view()),
    path("api/v1/channels", channels.ChannelsView.as_view()),
    path("api/v1/channels/<int:id>", channels.ChannelView.as_view()),
    path("api/v1/channels/<int:id>/test", channels.ChannelTestView.as_view()),
    path("api/v1/channels/<int:id>/secret", channels.SecretView.as_view()),
    path("api/v1/deliveries", deliveries.DeliveriesView.as_view()),
    path("api/v1/deliveries/<uuid:id>", deliveries.DeliveryView.as_view()),
    path("api/v1/deliveries/<uuid:id>/retry", deliveries.RetryView.as_view()),
    path("api/v1/experiments/<slug:key>/shares", sharing.SharesView.as_view()),
    path("api/v1/experiments/<slug:key>/shares/<int:id>", sharing.ShareView.as_view()),
    path("shared/<slug:token>", public.shared_results, name="shared_results"),
    path("unsubscribe/<str:token>", public.unsubscribe, name="unsubscribe"),
]
