from . import files, local_evaluation, reports

urlpatterns = [*local_evaluation.urlpatterns, *files.urlpatterns, *reports.urlpatterns]
